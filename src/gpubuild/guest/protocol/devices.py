"""Devices as tests and settings name them: `cpu` and `cuda:N`."""

import re
from collections.abc import Sequence

from gpubuild.base.errors import GpubuildError

RUN_DEVICES = "_GPUBUILD_DEVICES"
"""The variable in which a session gives its tests the devices that they may use."""

_DEVICE = re.compile(r"cpu(?::0)?|(?P<cuda>cuda)(?::(?P<index>[0-9]{1,9}))?")


def read_devices(entries: Sequence[str]) -> tuple[str, ...]:
    """The `test.devices` setting in its own order, with each device once."""
    devices = []
    for word in (word.strip() for entry in entries for word in entry.split(",")):
        if device := device_named(re.sub(r"\s*:\s*", ":", word.lower())):
            devices.append(device)
        elif word:
            raise GpubuildError(
                f"`test.devices` names {word!r}, which is not a device",
                fix="list `cpu` and `cuda:N` with commas between, as in `cpu,cuda:1`; "
                "N counts the visible GPUs from 0",
            )
    return tuple(dict.fromkeys(devices))


def device_named(value: object) -> str | None:
    """The device that a test's parameter stands for, if it is a torch.device or names one."""
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("torch", "device"):
        value = str(value)
    # Not isinstance, which believes a Mock's or a proxy's __class__.
    if not issubclass(type(value), str):
        return None
    assert isinstance(value, str)
    if not (found := _DEVICE.fullmatch(value)):
        return None
    return f"cuda:{int(found['index'] or 0)}" if found["cuda"] else "cpu"
