"""Whether the device code in the built libraries runs on the GPUs that are here."""

import mmap
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.building.binaries import section_range
from gpubuild.building.diagnosis.origins import origins
from gpubuild.building.planning.archs import Arch, Capability
from gpubuild.building.planning.plan import Plan
from gpubuild.building.result import Build
from gpubuild.building.staleness.record import Record
from gpubuild.machine.gpus.inventory import driver_cuda
from gpubuild.machine.gpus.real import real_gpus

_MAGIC = (0xBA55ED50).to_bytes(4, "little")
_CONTAINER = struct.Struct("<6xHQ")  # header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header size, payload size, arch, flags
_PTX, _CUBIN = 1, 2
_COMPRESSED = 0x2000 | 0x8000
_VARIANTS = {0x100000: "a", 0x200000: "f"}
_ARCH_FLAGS = r"gencode|generate-code|-arch\b|CUDA_ARCHITECTURES|TORCH_CUDA_ARCH_LIST\W*=[^=]"


@dataclass(frozen=True, order=True)
class Target:
    is_ptx: bool
    capability: Capability
    variant: str = ""

    def runs_on(self, card: Capability) -> bool:
        return Arch(self.capability, self.variant, self.is_ptx).serves(card)

    def __str__(self) -> str:
        kind = "compute" if self.is_ptx else "sm"
        return "{}_{}{}{}".format(kind, *self.capability, self.variant)


@dataclass(frozen=True)
class _Gap:
    """The code that one card cannot run."""

    card: Capability
    held: dict[str, list[Target]]
    whole_files: list[str]
    is_everything: bool
    too_new: str | None


def embedded_targets(library: Path) -> list[frozenset[Target]]:
    """The targets of each CUDA source in `library`."""
    section = section_range(library, ".nv_fatbin")
    if not section:
        return []
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        sources, position, end = [], section.start, min(section.stop, len(data))
        while 0 <= (position := data.find(_MAGIC, position, end)) <= end - _CONTAINER.size:
            header_bytes, entry_bytes = _CONTAINER.unpack_from(data, position)
            start = position + max(header_bytes, _CONTAINER.size)
            position = min(start + entry_bytes, end)
            sources.append(_targets(data, start, position))
    return list(filter(None, sources))


def _targets(data: mmap.mmap, position: int, end: int) -> frozenset[Target]:
    """Empty if there is no code: as a linker, nvcc adds an empty cubin for its default arch."""
    targets, may_hold_code = set(), data.find(b".text.", position, end) >= 0
    while position + _ENTRY.size <= end:
        kind, header_bytes, stored, arch, flags = _ENTRY.unpack_from(data, position)
        if kind in (_PTX, _CUBIN):
            variant = next((name for bit, name in _VARIANTS.items() if flags & bit), "")
            targets.add(Target(kind == _PTX, divmod(arch, 10), variant))
            may_hold_code |= kind == _PTX or bool(flags & _COMPRESSED)
        position += max(header_bytes, _ENTRY.size) + stored
    return frozenset(targets if may_hold_code else ())


def warn_of_missing_code(plan: Plan, libraries: Mapping[str, str]) -> None:
    """A build does not fail for it, as it may be meant for another machine."""
    for gap in _gaps(plan, libraries):
        name = _name(plan, gap.card)
        for file, targets in gap.held.items():
            part = "the" if file in gap.whole_files else "some"
            reason = ", and ".join(filter(None, [f"it is for {_listed(targets)}", gap.too_new]))
            console.warn(f"{part} device code in {file} cannot run on {name}: {reason}")


def require_code_for_gpus(build: Build) -> None:
    """Fail if a card can run nothing that was built. A project may choose among its libraries."""
    plan = build.plan
    product = Record.load(plan.record_file).product
    for gap in _gaps(plan, product.libraries if product else {}):
        if gap.is_everything:
            raise _no_code(plan, gap.card, gap.held, gap.too_new)


def _gaps(plan: Plan, libraries: Mapping[str, str]) -> Iterator[_Gap]:
    built = {file: embedded_targets(plan.worktree.root / file) for file in libraries}
    built = {file: sources for file, sources in built.items() if sources}
    too_new = cache(partial(_ptx_too_new, plan))

    def runs(source: frozenset[Target], card: Capability) -> bool:
        suited = [target for target in source if target.runs_on(card)]
        return any(not target.is_ptx for target in suited) or bool(suited and not too_new())

    for card in sorted(set(plan.real_gpus)):
        lacking = {f: [s for s in sources if not runs(s, card)] for f, sources in built.items()}
        if not any(lacking.values()):
            continue
        held = {file: sorted(frozenset().union(*each)) for file, each in lacking.items() if each}
        has_ptx = any(target.runs_on(card) for targets in held.values() for target in targets)
        whole = [file for file in held if lacking[file] == built[file]]
        yield _Gap(card, held, whole, lacking == built, too_new() if has_ptx else None)


def _ptx_too_new(plan: Plan) -> str | None:
    """Why the driver cannot compile this nvcc's PTX. A shared major does not help with PTX."""
    cuda = plan.toolchain.cuda
    driver = cuda and driver_cuda(plan.environ)
    if cuda and driver and driver < tuple(map(int, cuda.toolkit.version.split(".")[:2])):
        return (
            f"the driver, for CUDA {driver[0]}.{driver[1]}, "
            f"cannot compile PTX from nvcc {cuda.toolkit.version}"
        )
    return None


def _no_code(
    plan: Plan, card: Capability, held: Mapping[str, list[Target]], too_new: str | None
) -> GpubuildError:
    cuda, wanted, dotted = plan.toolchain.cuda, Target(False, card), "{}.{}".format(*card)
    details = [("built", f"{file}: {_listed(targets)}") for file, targets in held.items()]
    details += [("missing", str(wanted)), *([("why", too_new)] if too_new else [])]
    asked = cuda.archs.archs if cuda else ()
    if cuda and not any(arch.serves(card, with_ptx=False) for arch in asked):
        details.append(("archs", f"{cuda.archs} (from {cuda.archs.origin})"))
        fix = f"add {dotted} to those archs"
    else:
        details += origins(plan, _ARCH_FLAGS)
        fix = (
            f"the project sets its own archs, so TORCH_CUDA_ARCH_LIST will not help: add "
            f"-gencode=arch={Target(True, card)},code={wanted} to them, or remove them"
        )
    fix += "\nor use a newer driver, or a toolkit no newer than the driver" * bool(too_new)
    return GpubuildError(
        f"nothing that was built can run on {_name(plan, card)}",
        details=details,
        fix=f"{fix}\nor hide that card with CUDA_VISIBLE_DEVICES",
    )


def _name(plan: Plan, card: Capability) -> str:
    names = (gpu.name for gpu in real_gpus(plan.host, plan.environ) if gpu.capability == card)
    return f"the {next(names, 'GPU')} ({Target(False, card)})"


def _listed(targets: list[Target]) -> str:
    return ", ".join(map(str, targets))
