"""Switches `triton.language` from compiling to interpreting, for the length of a launch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpubuild.mock.triton_kernels import small_floats, source
from gpubuild.mock.triton_kernels.builder import Builder
from gpubuild.mock.triton_kernels.interpreter import JITFunction, interpreter, semantic, tl


@contextmanager
def interpreted(builder: Builder) -> Iterator[None]:
    functions: dict[int, Callable[..., Any]] = {}  # Hashing one would read all that it calls.

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        if id(function) not in functions:
            functions[id(function)] = source.as_python(function)
        return functions[id(function)](*args, **kwargs)

    # It patches the modules that it finds among a function's globals.
    patches = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        patches.set_attr(semantic, "builder", builder)
        patches.set_attr(JITFunction, "__call__", call)
        patches.set_attr(JITFunction, "__get__", _as_method)
        for module in (tl, tl.core):
            patches.set_attr(module, "static_range", source.static_range)
            patches.set_attr(module, "reduce", _combining(module.reduce))
            patches.set_attr(module, "associative_scan", _combining(module.associative_scan))
        with np.errstate(all="ignore"):
            yield
    finally:
        patches.restore()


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
