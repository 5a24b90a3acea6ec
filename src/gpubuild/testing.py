"""For a project's tests: says which devices a test is valid on.

This runs in the worktree's env, so it needs only the standard library and what pytest needs.
"""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings import sources
from gpubuild.guest.protocol.devices import RUN_DEVICES, read_devices

__all__ = ["DeviceScope", "test_devices"]

_MASK = re.compile("[01]+|[01]*X")
_LAST_GPU = 127  # torch keeps a device's index in a signed byte.
_STARTED_IN = Path.cwd()  # Now, because a test may change it.


@dataclass(frozen=True, init=False, repr=False)
class DeviceScope:
    """A set of devices. Combine scopes with `|`, `&`, `-` and `~`.

    A mask has a 0 or 1 for cpu, cuda:0, cuda:1 and so on. A last X takes in all the rest.
    """

    ALL: ClassVar["DeviceScope"]
    CPU: ClassVar["DeviceScope"]
    CUDA: ClassVar["DeviceScope"]
    DEFAULT_CUDA: ClassVar["DeviceScope"]
    NON_DEFAULT_CUDA: ClassVar["DeviceScope"]
    CPU_AND_DEFAULT_CUDA: ClassVar["DeviceScope"]

    _bits: int
    """One for each place in the mask. A negative number has endless ones, which is the X."""

    def __init__(self, mask: str) -> None:
        if not isinstance(mask, str) or not _MASK.fullmatch(mask):
            raise GpubuildError(
                f"{mask!r} is not a device scope",
                fix="give a DeviceScope, such as DeviceScope.CUDA or DeviceScope.cuda(1), or a "
                'mask such as "110" or "01X": 0 or 1 for cpu, cuda:0, cuda:1 and so on, '
                "and a last X for all the rest",
            )
        places = mask.removesuffix("X")
        rest = -1 << len(places) if mask.endswith("X") else 0
        object.__setattr__(self, "_bits", int(places[::-1] or "0", 2) | rest)

    @classmethod
    def cuda(cls, index: int) -> "DeviceScope":
        """The one GPU that torch calls `cuda:index`."""
        if type(index) is not int or not 0 <= index <= _LAST_GPU:
            raise GpubuildError(
                f"DeviceScope.cuda({index!r}) names no GPU",
                fix=f"give it a whole number from 0 to {_LAST_GPU}",
            )
        return cls("0" * (index + 1) + "1")

    def __or__(self, other: "DeviceScope | str") -> "DeviceScope":
        return DeviceScope(_mask(self._bits | _scope(other)._bits))

    def __and__(self, other: "DeviceScope | str") -> "DeviceScope":
        return DeviceScope(_mask(self._bits & _scope(other)._bits))

    def __sub__(self, other: "DeviceScope | str") -> "DeviceScope":
        return self & ~_scope(other)

    def __invert__(self) -> "DeviceScope":
        return DeviceScope(_mask(~self._bits))

    def __bool__(self) -> bool:
        return bool(self._bits)

    def __repr__(self) -> str:
        for name, value in vars(DeviceScope).items():
            if value == self:
                return f"DeviceScope.{name}"
        if self._bits > 1 and self._bits.bit_count() == 1:
            return f"DeviceScope.cuda({self._bits.bit_length() - 2})"
        return f"DeviceScope({_mask(self._bits)!r})"

    def _holds(self, device: str) -> bool:
        place = 0 if device == "cpu" else int(device.removeprefix("cuda:")) + 1
        return bool(self._bits >> place & 1)


DeviceScope.ALL = DeviceScope("11X")
DeviceScope.CPU = DeviceScope("100")
DeviceScope.CUDA = DeviceScope("01X")
DeviceScope.DEFAULT_CUDA = DeviceScope("010")
DeviceScope.NON_DEFAULT_CUDA = DeviceScope("00X")
DeviceScope.CPU_AND_DEFAULT_CUDA = DeviceScope("110")


def test_devices(scope: DeviceScope | str = DeviceScope.ALL) -> list[str]:  # noqa: PT028
    """The devices in `scope` that this run may use, in the run's order, for `parametrize`."""
    return list(filter(_scope(scope)._holds, _run_devices()))


test_devices.__test__ = False  # type: ignore[attr-defined]  # Or pytest would collect it.


def _scope(scope: DeviceScope | str) -> DeviceScope:
    return scope if isinstance(scope, DeviceScope) else DeviceScope(scope)


def _mask(bits: int) -> str:
    count = max(2, (~bits if bits < 0 else bits).bit_length())
    return "".join(str(bits >> place & 1) for place in range(count)) + "X" * (bits < 0)


def _run_devices() -> tuple[str, ...]:
    if RUN_DEVICES in os.environ:
        return read_devices([os.environ[RUN_DEVICES]])
    return read_devices(_from_variable() or _from_nearest_file()) or _default_devices()


def _from_variable() -> tuple[str, ...]:
    name = sources.variable_for("test.devices")
    devices: tuple[str, ...] = sources.from_variables({name: os.environ.get(name, "")}).get(
        "devices", ()
    )
    return devices


@functools.cache
def _from_nearest_file() -> tuple[str, ...]:
    for folder in (_STARTED_IN, *_STARTED_IN.parents):
        if (folder / "pyproject.toml").is_file():
            settings = sources.from_file(folder)
            if "project" in settings:
                settings = sources.from_file(settings["project"]) | settings
            return tuple(settings.get("devices", ()))
    return ()


def _default_devices() -> tuple[str, ...]:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return ("cpu",)
    # Unlike is_available(), this asks NVML, and so leaves CUDA uninitialised.
    return ("cpu", "cuda:0") if torch.cuda.device_count() else ("cpu",)
