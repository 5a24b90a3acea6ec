"""Which variants of device-parametrized tests a shard of test_multi_gpu has, and in which batch."""

from collections import defaultdict
from collections.abc import Sequence

import pytest

from gpubuild.guest.protocol.devices import device_named
from gpubuild.guest.sharing.durations import file_of

_FIXTURE = "shard_device"


def batches_for(
    device: str, devices: Sequence[str], items: Sequence[pytest.Item]
) -> dict[pytest.Item, str]:
    """The variants for `device`, each with the name of its file.

    A test that is valid on only some of the shards' `devices` is batched apart from its file, or
    it would be lost whenever another shard took that.
    """
    families: dict[object, set[str]] = defaultdict(set)
    own = {}
    for item in items:
        family, valid_on = _variant(item, devices)
        families[family].update(valid_on)
        if device in valid_on:
            own[item] = family
    batches = {}
    for item, family in own.items():
        valid = [each for each in devices if each in families[family]]
        only = f" (only on {','.join(valid)})" if len(valid) < len(devices) else ""
        batches[item] = file_of(item.nodeid) + only
    return batches


def _variant(item: pytest.Item, devices: Sequence[str]) -> tuple[object, Sequence[str]]:
    """What the test's variants on other devices have in common with it, and where it can run."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    for key, value in parameters.items():
        if (device := device_named(value)) is not None and device in devices:
            others = [(name, _identity(other)) for name, other in parameters.items() if name != key]
            return (item.parent, getattr(item, "originalname", ""), *others), [device]
    takes_fixture = _FIXTURE in getattr(item, "fixturenames", ())
    return item, devices if takes_fixture else ()


def _identity(value: object) -> object:
    """Parameters need not be hashable, and the rows of a table hold equal ones."""
    if isinstance(value, str | bytes | int | float):
        return value
    return device_named(value) or id(value)
