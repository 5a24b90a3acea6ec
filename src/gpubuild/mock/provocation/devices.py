"""Calls a function of the extension with another device current than its tensors'."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from gpubuild.mock import control

__tracebackhide__ = True  # For pytest.

_CONTEXTS = ("cuda.device", "cuda._DeviceGuard", "accelerator.device_index")
_SETTERS = (
    *("_cuda_setDevice", "_cuda_setStream"),
    *("_accelerator_setDeviceIndex", "_accelerator_setStream"),
)
_HOW = "when test_mock makes cuda:{other} current and its tensors are on cuda:{home}"


class _Selection(threading.local):
    """Python that has chosen the device is the guard of whatever it calls."""

    open_contexts = 0
    was_set = False


_selection = _Selection()


def watch_selections() -> None:
    for path in _CONTEXTS:
        module, _, name = path.partition(".")
        if context := getattr(getattr(torch, module, None), name, None):
            context.__enter__ = _noting(context.__enter__, lambda: _count_context(+1))
            context.__exit__ = _noting(context.__exit__, lambda: _count_context(-1))
    for name in filter(vars(torch._C).__contains__, _SETTERS):
        setter = _noting(getattr(torch._C, name), lambda: setattr(_selection, "was_set", True))
        setattr(torch._C, name, setter)


def forget_selection() -> None:
    _selection.was_set = False


@contextmanager
def entered(device: int) -> Iterator[None]:
    """Make `device` current. Nothing inside is provoked, or counts as a selection afterwards."""
    was_set, before = _selection.was_set, torch._C._cuda_exchangeDevice(device)
    _count_context(+1)
    try:
        yield
    finally:
        _count_context(-1)
        torch._C._cuda_exchangeDevice(before)
        _selection.was_set = was_set


def call(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    homes = _devices_in([*args, *kwargs.values()])
    if len(homes) != 1 or not _may_provoke(name, home := homes.pop()):
        return function(*args, **kwargs)
    other = (home + 1) % torch._C._cuda_getDeviceCount()
    how = _HOW.format(other=other, home=home) + " (is a device guard missing?)"
    with entered(other):
        control.set_guard_provoked(True)
        try:
            result = function(*args, **kwargs)
            if other in _devices_in([result]):
                control.report_unguarded(name, f"{name} returns a tensor on cuda:{other} {how}")
            return result
        except RuntimeError as error:
            if "same device" in str(error) and f"cuda:{other}" in str(error):
                control.report_unguarded(name, f"{name} mixes devices {how}")
            raise
        finally:
            control.set_guard_provoked(False)


def _may_provoke(name: str, home: int) -> bool:
    in_backward = torch._C._current_graph_task_id() != -1  # The engine selects the device.
    if _selection.open_contexts or _selection.was_set or in_backward:
        return False
    if torch._C._cuda_getDeviceCount() < 2 or torch._C._cuda_getDevice() != home:
        return False
    return not control.may_be_unguarded(name)


def _devices_in(values: Iterable[object]) -> set[int]:
    """Their GPUs. Subclasses, such as fake tensors, may have no memory to guard."""
    found = set()
    for value in values:
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            with torch._C.DisableTorchFunction():
                found.add(torch.Tensor.get_device(value))
        elif isinstance(value, list | tuple):
            found |= _devices_in(value)
    return found - {-1}


def _count_context(change: int) -> None:
    _selection.open_contexts = max(_selection.open_contexts + change, 0)


def _noting(function: Callable[..., Any], note: Callable[[], None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def noting(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        note()
        return result

    return noting
