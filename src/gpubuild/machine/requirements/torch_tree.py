"""Keeping torch, and what only torch needs, out of everything that gpubuild installs."""

import re
from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpubuild.machine.requirements.installed import Installed
from gpubuild.machine.requirements.model import Requirements, Wanted, parse_requirement

# Binaries that a torch build is tied to. Another version of one breaks it as another torch would.
_RUNTIME = re.compile(
    r"(pytorch-)?triton(-rocm|-xpu)?|cuda-(toolkit|bindings|pathfinder)"
    r"|nvidia-(cublas|cuda-(runtime|nvrtc|cupti)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?"
)
_TRITON_NAMES = ("triton", "pytorch-triton")


def host_owned(host_packages: Installed, torch_version: str) -> dict[str, str]:
    """The packages that no requirement may replace, with their versions."""
    owned = {"torch": torch_version}
    for name in filter(_RUNTIME.fullmatch, host_packages.distributions):
        # Under another of its names, a package would install the same files.
        aliases = _TRITON_NAMES if "triton" in name else ()
        owned |= dict.fromkeys((*aliases, name), str(host_packages.version(name)))
    return owned


def torch_needs(host_packages: Installed) -> list[Requirement]:
    """torch's ordinary requirements that the host meets, and that the env must go on meeting."""
    return [
        need
        for need in host_packages.needs("torch")
        if host_packages.has(need) and not _RUNTIME.fullmatch(canonicalize_name(need.name))
    ]


def for_host(
    asked: Requirements, host_packages: Installed, owned: dict[str, str], markers: Mapping[str, str]
) -> tuple[list[Wanted], list[Wanted], list[str]]:
    """The requirements and the constraints to give pip, and the notices."""
    needs = torch_needs(host_packages)
    (wanted, notices), (constraints, _) = (
        without_torch_tree([entry for entry in entries if entry.applies(markers)], owned, needs)
        for entries in (asked.wanted, asked.constraints)
    )
    constraints += [parse_requirement(f"{need.name}{need.specifier}", "torch") for need in needs]
    return wanted, constraints, notices


def without_torch_tree(
    wanted: Sequence[Wanted], owned: dict[str, str], needs: Sequence[Requirement]
) -> tuple[list[Wanted], list[str]]:
    """The requirements to act on, and a notice for each that asked for something else."""
    locks_of_torch = {
        entry.source for entry in wanted if entry.name == "torch" and _is_exact(entry)
    }
    needed = {str(canonicalize_name(need.name)): need for need in needs}
    kept, dropped, notices = [], {"torch"}, []
    for entry in wanted:
        name, pin = entry.name or "", pin_of(entry)
        if name in owned:
            if entry.parsed and (entry.parsed.url or not accepts(entry.parsed, owned[name])):
                notices.append(mismatch(entry.source, entry.parsed, owned[name]))
        elif pin and name in needed and not accepts(needed[name], pin):
            notices.append(f"{entry.source} asks for {entry.text}, but torch needs {needed[name]}")
        elif not (_is_exact(entry) and _RUNTIME.fullmatch(name) and entry.source in locks_of_torch):
            kept.append(entry)
            continue
        dropped.add(name)
    while unneeded := [e for e in kept if e.via and set(map(canonicalize_name, e.via)) <= dropped]:
        dropped |= {entry.name or "" for entry in unneeded}
        kept = [entry for entry in kept if entry not in unneeded]
    return kept, notices


def mismatch(asker: str, requirement: Requirement, version: str) -> str:
    asked = requirement.specifier or " from a URL"
    notice = f"{asker} asks for {requirement.name}{asked}, but the host's {version} is kept"
    release = re.match(r"[\d.]*\d", version)
    if release and not requirement.url and accepts(requirement, release[0]):
        notice += f" (a pre-release sorts below {release[0]})"
    return notice


def accepts(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def unpublished(version: str) -> str:
    """`version` with a local label, so that no wheel on an index can stand in for it."""
    try:
        return version if Version(version).local else f"{version}+host"
    except InvalidVersion:
        return "0+host"


def version_meeting(specifier: SpecifierSet) -> str | None:
    bounds = [clause.version.removesuffix(".*") for clause in specifier]
    guesses = [*bounds, *(f"{bound}.1" for bound in bounds), "0"]
    return next(iter(specifier.filter(map(unpublished, guesses), prereleases=True)), None)


def _is_exact(entry: Wanted) -> bool:
    return bool(pin_of(entry) or (entry.parsed and entry.parsed.url))


def pin_of(entry: Wanted) -> str | None:
    clauses = entry.parsed.specifier if entry.parsed else ()
    return next(
        (c.version for c in clauses if c.operator in ("==", "===") and "*" not in c.version), None
    )
