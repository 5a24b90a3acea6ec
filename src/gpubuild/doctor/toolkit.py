"""Each nvcc that there is, and why the build will or will not use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpubuild.host.cuda_home import cuda_home_variable
from gpubuild.host.model import Host, Toolkit
from gpubuild.host.nvcc import Nvcc, machine_nvccs
from gpubuild.host.toolkit import FROM_WHEELS, installed_toolkit, toolkit_in
from gpubuild.host.toolkit_wheels import ToolkitWheels


@dataclass(frozen=True)
class AtHand:
    toolkit: Toolkit | None
    to_install: str = ""
    """If there is none yet, what the first build will install."""


def toolkit_at_hand(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> AtHand:
    """What `find_toolkit` would choose."""
    if toolkit := installed_toolkit(host, cache_dir, environ):
        return AtHand(toolkit)
    wheels = ToolkitWheels(host, cache_dir, environ)
    if not wheels.are_installed:
        return AtHand(None, wheels.requirement)
    return AtHand(toolkit_in(wheels.root(), host, cache_dir, environ))


def describe_toolkits(
    at_hand: AtHand | None, host: Host, cache_dir: Path, environ: Mapping[str, str]
) -> list[str]:
    wanted, variable = host.torch.cuda or "", cuda_home_variable(environ)
    toolkit = at_hand.toolkit if at_hand else None
    lines = []
    if toolkit:
        chosen = Nvcc(toolkit.root, toolkit.version, toolkit.origin, toolkit.architectures)
        if variable:
            why = f"{variable} names it"
        elif toolkit.origin == FROM_WHEELS:
            why = f"the machine has none for torch's CUDA {wanted}"
        else:
            fit = "matches" if chosen.shares(wanted, 2) else "has the major version of"
            why = f"it is the first that {fit} torch's CUDA {wanted}"
        lines.append(f"{chosen}: chosen, as {why}")
    elif at_hand:
        lines.append(
            f"none for torch's CUDA {wanted}: when one is needed, {at_hand.to_install} "
            "will be installed into the cache"
        )
    for other in machine_nvccs(host, cache_dir, environ):
        if toolkit and other.root == toolkit.root:
            continue
        if not other.shares(wanted, 1):
            lines.append(f"{other}: not for CUDA {wanted}")
        else:
            lines.append(f"{other}: " + (f"{variable} wins" if variable else "no better a match"))
    return lines or ["none"]
