"""One launch of a Triton kernel."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubuild.guest.mock import bridge, stand_ins, torch_internals, variables
from gpubuild.guest.mock.refusal import refuse
from gpubuild.guest.mock.triton_kernels import front_end, language, small_floats
from gpubuild.guest.mock.triton_kernels.builder import Builder, Stopped
from gpubuild.guest.mock.triton_kernels.triton_internals import (
    Handle,
    as_argument,
    numpy_dtype,
    tl,
)

_language_lock = threading.RLock()  # While a kernel is interpreted, none can be compiled.


def run(
    kernel: Any,
    plain_run: Callable[..., front_end.Checked],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    grid: Any,
) -> front_end.Checked:
    """With no grid, the kernel is only checked."""
    with _language_lock:
        checked = front_end.check(kernel, plain_run, args, kwargs)
    if grid is None:
        return checked
    named = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
    bound = kernel.signature.bind(*args, **named)
    bound.apply_defaults()
    shape = _shape_of(grid(dict(bound.arguments)) if callable(grid) else grid, checked.name)
    arguments = {
        name: _with_addresses(index, value, checked.argument_types[name])
        for index, (name, value) in enumerate(bound.arguments.items())
    }
    stand_ins.count_launch()
    if all(shape):
        _submit(checked.name, lambda: _interpret(kernel, checked, arguments, shape))
    return checked


def _submit(name: str, interpret: Callable[[], None]) -> None:
    """The launch raises what stops a kernel that runs at once. A later one only reports it."""
    errors: list[BaseException] = []

    def work() -> None:
        try:
            with _language_lock:
                interpret()
        except BaseException as error:
            errors[:] = [error]

    stream = torch_internals.current_stream(torch_internals.current_device())
    if status := bridge.submit(stream, name, work):
        raise RuntimeError(f"Triton Error [CUDA]: the launch of {name} failed with error {status}")
    if errors:
        raise errors.pop()


def _shape_of(grid: Sequence[Any], kernel: str) -> tuple[int, ...]:
    shape = tuple(range(size).stop for size in (*grid, 1, 1)[:3])  # Refuses what is no integer.
    limit = stand_ins.grid_limit()
    if not all(0 <= size <= most for size, most in zip(shape, limit, strict=True)):
        what = f"the grid {shape} is outside the limit of {limit}"
        stand_ins.report_bad_launch(stand_ins.place(kernel), what)
        raise RuntimeError("Triton Error [CUDA]: invalid argument")
    return shape


def _with_addresses(index: int, value: Any, kind: Any) -> Any:
    """A launch that waits for its turn, or for a replay, keeps no tensor alive."""
    if isinstance(kind, tuple):
        pairs = zip(value, kind, strict=True)
        return _tuple_like(value, (_with_addresses(index, *pair) for pair in pairs))
    if not kind.startswith("*"):
        return value
    address = int(value.data_ptr() if hasattr(value, "data_ptr") else value or 0)
    if address and not stand_ins.knows_address(address):
        raise ValueError(
            f"Pointer argument (at {index}) cannot be accessed from Triton (cpu tensor?)"
        )
    return address


def _tuple_like(model: Any, elements: Iterable[Any]) -> Any:
    return type(model)(*elements) if hasattr(model, "_fields") else tuple(elements)


def _interpret(
    kernel: Any, checked: front_end.Checked, arguments: Mapping[str, Any], shape: tuple[int, ...]
) -> None:
    try:
        timeout = float(os.environ.get(variables.TIMEOUT) or 0)
        builder = Builder(checked.name, checked.options, timeout)
        builder.set_grid_dim(*shape)
        with language.interpreted(builder):
            values = [_converted(v, checked.argument_types[name]) for name, v in arguments.items()]
            for z, y, x in itertools.product(*map(range, reversed(shape))):
                builder.start_program(x, y, z)
                kernel(*values)
    except Stopped:
        raise
    except NotImplementedError as error:
        refuse(f"Triton's interpreter cannot run {error}")
    except Exception as error:
        problem = str(error).partition("\n")[0]
        refuse(f"Triton's interpreter cannot run {checked.name}: {type(error).__name__}: {problem}")


def _converted(value: Any, kind: Any) -> Any:
    """`kind` is the type that the compiler gave the argument."""
    if isinstance(kind, tuple):
        return _tuple_like(value, map(_converted, value, kind))
    if kind == "constexpr":
        return value.value if isinstance(value, tl.constexpr) else value
    if kind.startswith("tensordesc"):
        return as_argument(value)
    dtype = tl.str_to_ty(kind, None)
    if dtype.is_ptr():
        data = np.array([value], np.uint64)
    elif small_floats.is_small(dtype):
        data = small_floats.encode(np.array([value]), dtype.name)
    else:
        data = np.array([value]).astype(numpy_dtype(dtype))
    return tl.tensor(Handle(data, dtype), dtype)
