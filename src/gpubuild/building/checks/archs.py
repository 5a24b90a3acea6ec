"""The list of archs, against torch, the project's own flags, the driver and the cards."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.subject import CUDA_EXTENSION, Subject
from gpubuild.building.planning.archs import Arch, parse_archs
from gpubuild.building.sources.build_files import text_of
from gpubuild.machine.gpus.targets import Capability, why_ptx_is_too_new

_HARD_CODED = r"(?:arch[= ](?:compute|sm)|code=(?:compute|sm))_(\d{2,3})[af]?\b"
_OWN_ARCHS = r"\bm?arch|ARCH_LIST"


def _unknown_to_torch(subject: Subject) -> Iterator[Finding]:
    torch = subject.host.torch
    source = text_of(torch.folder / "utils/cpp_extension.py")
    listing = re.search(r"\bsupported_arches\s*=\s*\[([^]]*)]", source)
    if not (subject.archs and listing):
        return
    known = re.findall(r"\d+\.\d[a-z]?", listing[1])
    if unknown := [arch for arch in subject.archs.archs if _name(arch) not in known]:
        # torch reads the list only for a project that gives nvcc no arch of its own.
        is_read = subject.where(CUDA_EXTENSION) and not subject.where(_OWN_ARCHS)
        yield Finding(
            subject.level_for_nvcc if is_read else Level.WARNING,
            f"torch {torch.version} does not know {', '.join(map(_name, unknown))} "
            f"(from {subject.archs.origin})",
            "set `build.archs` to ones that it knows, with +PTX for a newer card; "
            "or use a newer torch",
            [("knows", ", ".join(known))],
        )


def _hard_coded(subject: Subject) -> Iterator[Finding]:
    toolkit = subject.toolkit
    if not (toolkit and toolkit.architectures):
        return
    rejected = [
        row
        for row in subject.where(_HARD_CODED, for_sure=True)
        if not {*map(int, re.findall(_HARD_CODED, row[1]))} <= {*toolkit.architectures}
    ]
    if rejected and not subject.settings.archs:
        yield Finding(
            Level.LIKELY,
            f"the project hard-codes an arch that nvcc {toolkit.version} cannot compile for",
            "remove it there, or set `build.archs`, which drops a -gencode for other cards; "
            "TORCH_CUDA_ARCH_LIST will not help",
            rejected[:3],
        )


def _cards_left_out(subject: Subject) -> Iterator[Finding]:
    archs, toolkit = subject.archs, subject.toolkit
    if not (archs and toolkit):
        return
    too_new = why_ptx_is_too_new(toolkit.version, subject.driver_cuda)
    for card, name in _cards(subject).items():
        if archs.serves(card, with_ptx=not too_new):
            continue
        fix = f"add {Arch(card)} to `build.archs`"
        details = [("archs", f"{archs} ({archs.origin})")]
        if too_new and archs.serves(card):
            fix += ", or use an older toolkit or a newer driver"
            details.append(("PTX", too_new))
        yield Finding(
            subject.level_for_tests, f"no code will be built for the {name}", fix, details
        )


def _cards_that_torch_lacks(subject: Subject) -> Iterator[Finding]:
    torch = subject.host.torch
    own = re.sub(r"compute_(\w+)", r"\1+PTX", torch.archs) if subject.gpus else ""
    if archs := parse_archs(own, "torch"):
        for card, name in _cards(subject).items():
            if not archs.serves(card):
                yield Finding(
                    subject.level_for_tests,
                    f"torch {torch.version} has no kernels of its own for the {name}",
                    "install a build of torch that supports this card, "
                    "or hide the card with CUDA_VISIBLE_DEVICES",
                    [("torch has", str(archs))],
                )


def _cards(subject: Subject) -> dict[Capability, str]:
    return {gpu.capability: f"{gpu.name} ({Arch(gpu.capability)})" for gpu in subject.gpus}


def _name(arch: Arch) -> str:
    return str(replace(arch, ptx=False))


CHECKS = (_unknown_to_torch, _hard_coded, _cards_left_out, _cards_that_torch_lacks)
