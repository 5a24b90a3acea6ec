"""What a piece of device code was compiled for, and so which cards can run it."""

from collections.abc import Iterable
from dataclasses import dataclass

Capability = tuple[int, int]

_NARROWEST_LAST = ("", "f", "a")


@dataclass(frozen=True, order=True)
class Target:
    """As in sm_90a, which is machine code, or compute_80, which is PTX."""

    is_ptx: bool
    capability: Capability
    variant: str = ""
    """With "a" the code is for that architecture alone, and with "f" for its family."""

    def runs_on(self, card: Capability) -> bool:
        if self.variant == "a" or self.capability > card:
            return self.capability == card
        return self.capability[0] == card[0] or (self.is_ptx and not self.variant)

    def __str__(self) -> str:
        kind = "compute" if self.is_ptx else "sm"
        return "{}_{}{}{}".format(kind, *self.capability, self.variant)


def best_target(targets: Iterable[Target], card: Capability) -> Target | None:
    """The one that CUDA would load: machine code before PTX, then the newest and narrowest."""
    return max(
        (target for target in targets if target.runs_on(card)),
        key=lambda t: (not t.is_ptx, t.capability, _NARROWEST_LAST.index(t.variant)),
        default=None,
    )


def why_ptx_is_too_new(nvcc_version: str, driver_cuda: tuple[int, int] | None) -> str | None:
    """None if the driver can compile this nvcc's PTX, or is unknown. A shared major is no help."""
    if driver_cuda is None or driver_cuda >= tuple(map(int, nvcc_version.split(".")[:2])):
        return None
    major, minor = driver_cuda
    return f"the driver, for CUDA {major}.{minor}, cannot compile PTX from nvcc {nvcc_version}"
