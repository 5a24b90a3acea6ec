"""Ending everything that a command started, even if gpubuild itself is killed with -9.

Each command has a session of its own. A process group would not do, as ninja gives each compiler
one. Run as a script, this file ends the sessions that it was told of once its stdin closes.
"""

import os
import sys
from functools import cache

_KILL = 9


def watch(session: int) -> None:
    _tell(f"+{session}")


def end(session: int) -> None:
    _kill_all_in({session})
    _tell(f"-{session}")


def _kill_all_in(sessions: set[int]) -> None:
    killed: set[int] = set()
    while sessions:
        before = len(killed)
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - killed:
            try:
                if os.getsid(pid) in sessions:
                    os.kill(pid, _KILL)
                    killed.add(pid)
            except OSError:
                continue
        if len(killed) == before:
            return


def _tell(line: str) -> None:
    try:
        os.write(_pipe_to_script(), f"{line}\n".encode())
    except BrokenPipeError:  # Someone has killed the script.
        _pipe_to_script.cache_clear()


@cache
def _pipe_to_script() -> int:
    import subprocess

    reading, writing = os.pipe()
    script = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=reading,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    script.returncode = 0  # It is meant to outlive this process, so Popen need not warn of that.
    os.close(reading)
    return writing


if __name__ == "__main__":
    watched: set[int] = set()
    for message in sys.stdin:
        (watched.add if message[0] == "+" else watched.discard)(int(message[1:]))
    _kill_all_in(watched)
