"""Finds a TCP port for a worker's MASTER_PORT that no other run or connection will take."""

import random
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from gpubuild.base.errors import GpubuildError

EPHEMERAL_RANGE_FILE = Path("/proc/sys/net/ipv4/ip_local_port_range")

# Below the ports that systems hand out by default, and below torch's own default, 29500.
_USUAL_PORTS = range(20000, 29400)
_PORT_ATTEMPTS = 200


def claim_port() -> tuple[int, socket.socket]:
    """A TCP port must stay free for its user, so the claim on it is the same number in UDP."""
    ports = _ports_never_handed_out()
    # Not the shared generator, which tests seed.
    for port in random.SystemRandom().sample(ports, min(len(ports), _PORT_ATTEMPTS)):
        with suppress(OSError), ExitStack() as attempt, socket.socket() as trial:
            claim = attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            claim.bind(("127.0.0.1", port))
            trial.bind(("", port))  # As torch's store does. Nothing listens.
            attempt.pop_all()
            return port, claim
    raise GpubuildError(
        f"found no free port from {ports[0]} to {ports[-1]} for MASTER_PORT",
        fix="check that this process may open sockets",
    )


def _ports_never_handed_out() -> range:
    """An outgoing connection could take an ephemeral port before the test that was given it."""
    try:
        low, high = map(int, EPHEMERAL_RANGE_FILE.read_text().split())
    except (OSError, ValueError):
        return _USUAL_PORTS
    if low >= _USUAL_PORTS.stop or high < _USUAL_PORTS.start:
        return _USUAL_PORTS
    outside = max(range(1024, low), range(high + 1, 65536), key=len)
    return outside if len(outside) >= _PORT_ATTEMPTS else _USUAL_PORTS
