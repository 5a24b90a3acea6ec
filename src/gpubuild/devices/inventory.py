"""The NVIDIA GPUs that a process would see, found without initialising CUDA here."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpubuild.errors import GpubuildError


class DriverError(GpubuildError):
    """There is a driver, but it does not work. That is not the same as having no GPU."""


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    capability: tuple[int, int]
    memory_bytes: int | None


def visible_gpus(environ: Mapping[str, str]) -> tuple[Gpu, ...]:
    raise NotImplementedError
