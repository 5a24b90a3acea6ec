"""Switches `triton.language` from compiling to interpreting, for the length of a launch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpubuild.guest.mock.triton_kernels import libdevice, small_floats, source
from gpubuild.guest.mock.triton_kernels.builder import Builder
from gpubuild.guest.mock.triton_kernels.triton_internals import (
    JITFunction,
    Patches,
    interpreter,
    patch_language,
    semantic,
    tl,
)


@contextmanager
def interpreted(builder: Builder) -> Iterator[None]:
    functions: dict[int, Callable[..., Any]] = {}  # Hashing one would read all that it calls.

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        if id(function) not in functions:
            functions[id(function)] = source.as_python(function)
        return functions[id(function)](*args, **kwargs)

    with ExitStack() as undo:
        replace = partial(_replace, undo)
        replace(interpreter, interpreter_builder=builder)
        replace(semantic, builder=builder)
        # It patches the modules that it finds among a function's globals.
        user = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
        undo.callback(patch_language(user).restore)
        replace(JITFunction, __call__=call, __get__=_as_method)
        replace(tl.tensor, __index__=lambda scalar: int(scalar.handle.data.item()))
        for module in libdevice.MODULES:
            replace(module, **libdevice.INTERPRETED)
        for module in (tl, tl.core):
            replace(
                module,
                static_range=source.static_range,
                reduce=_combining(module.reduce),
                associative_scan=_combining(module.associative_scan),
            )
        undo.enter_context(np.errstate(all="ignore"))
        # Triton's own builder would use device addresses as the host's. It has been given no grid.
        tl.num_programs(0)
        yield


def _replace(undo: ExitStack, owner: Any, **attributes: Any) -> None:
    patches = Patches()
    undo.callback(patches.restore)
    for name, value in attributes.items():
        patches.set_attr(owner, name, value)


def _as_method(function: Any, instance: Any, owner: Any = None) -> Any:
    """For `x.sum()`, and the methods of a user's aggregate types."""
    return function if instance is None else partial(function, instance)


def _combining(plain: Callable[..., Any]) -> Callable[..., Any]:
    """The interpreter hands Triton's own combinations to NumPy, which takes bits for values."""

    def combine(input: Any, axis: Any, combine_fn: Any, *args: Any, **kwargs: Any) -> Any:
        axis = axis.value if isinstance(axis, tl.constexpr) else axis
        many = not isinstance(input, tl.tensor)
        inputs = tuple(input) if many else (input,)
        if axis is not None and axis < 0:
            axis += len(inputs[0].shape)
        if combine_fn.__module__.startswith("triton."):
            wide = tuple(x.to(tl.float32) if small_floats.is_small(x.dtype) else x for x in inputs)
        else:
            wide, combine_fn = inputs, SimpleNamespace(fn=combine_fn)
        results = plain(wide, axis, combine_fn, *args, **kwargs)
        results = [result.to(x.dtype) for result, x in zip(results, inputs, strict=True)]
        return tuple(results) if many else results[0]

    return combine
