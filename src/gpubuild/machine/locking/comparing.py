"""How pins compare with the host's packages, and with the pins that they replace."""

from collections.abc import Sequence
from contextlib import suppress

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.requirements.installed import Installed
from gpubuild.machine.requirements.model import Wanted, parse_requirement
from gpubuild.machine.requirements.torch_tree import pin_of

FROM_THE_HOST = "the host"


def host_pins(host_packages: Installed) -> list[Wanted]:
    """Not those with a local version, such as a vendor's build, which others could not get."""
    pins = []
    for name in host_packages.distributions:
        with suppress(GpubuildError):
            pins.append(parse_requirement(f"{name}=={host_packages.version(name)}", FROM_THE_HOST))
    return [pin for pin in pins if "+" not in pin.text]


def hidden_on_host(pins: Sequence[Wanted], host_packages: Installed) -> str:
    hiding = (
        f"{pin.name} {pin_of(pin)} (for {host_packages.version(pin.name)})"
        for pin in pins
        if pin.parsed and pin.name and pin.name in host_packages
        if not host_packages.has(pin.parsed)
    )
    return ", ".join(dict.fromkeys(hiding))


def describe_changes(old: Sequence[Wanted], new: Sequence[Wanted]) -> str:
    before, after = ({str(pin.name): pin_of(pin) for pin in pins} for pins in (old, new))
    count = f"{len(after)} pin{'s' * (len(after) != 1)}"
    changes = [
        f"{name} {before.get(name, 'new')} -> {after.get(name, 'gone')}"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]
    if not old:
        return count
    return "\n".join([count, *changes]) if changes else f"{count}, as before"
