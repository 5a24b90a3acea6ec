"""Tells the mock which parts of their storages a call of the extension was given."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpubuild.guest.mock import control, torch_internals
from gpubuild.guest.mock.provocation import devices

__tracebackhide__ = True  # For pytest.

_PLAIN = (type(None), int, float, complex, str, bytes, ctypes._SimpleCData)
_OF_TORCH = (torch.dtype, torch.device, torch.Generator, torch.Stream)
_WHOLE_STORAGE = 0  # In place of a size.


@contextmanager
def given(arguments: Iterable[object]) -> Iterator[None]:
    spans: list[int] = []
    with torch_internals.without_function_modes():
        is_complete = _collect(arguments, spans)
    control.enter_call(spans, is_checked=is_complete)
    try:
        yield
    finally:
        control.leave_call()


def _collect(values: Iterable[object], spans: list[int]) -> bool:
    """Add an address and a size for each. False if one may hold tensors that cannot be seen."""
    is_complete = True
    for value in values:
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            try:
                spans += _span_of(value)
            except RuntimeError:  # It is sparse or nested, or wraps another.
                is_complete = False
        elif isinstance(value, list | tuple):
            is_complete &= _collect(value, spans)
        elif isinstance(value, dict):
            is_complete &= _collect(value.values(), spans)
        elif address := devices.address_in(value):
            spans += (address, _WHOLE_STORAGE)
        elif not isinstance(value, _PLAIN + _OF_TORCH):
            is_complete &= hasattr(type(value), "__members__")  # An enum, pybind11's included.
    return is_complete


def _span_of(tensor: Any) -> tuple[int, ...]:
    """With the gaps between its rows, and as much after the last of them."""
    if not tensor.is_cuda or not tensor.numel():
        return ()
    steps = [step for step in zip(tensor.stride(), tensor.shape, strict=True) if step[1] > 1]
    last = sum(stride * (size - 1) for stride, size in steps)
    padded = max((stride * size for stride, size in steps), default=1)
    return tensor.data_ptr(), max(last + 1, padded) * tensor.element_size()
