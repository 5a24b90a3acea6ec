"""The common functions of libdevice, of which Triton's interpreter has none."""

import math
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from gpubuild.guest.mock.triton_kernels.triton_internals import semantic, tl

_CUDA = import_module("triton.language.extra.cuda.libdevice")
MODULES = (import_module("triton.language.extra.libdevice"), _CUDA)
"""The first has only empty functions, which the compiler swaps for those of the second."""

INTERPRETED = {
    name: partial(function, _semantic=semantic)
    for name, function in vars(_CUDA).items()
    if tl.core.is_builtin(function)
}

_SAME_IN_NUMPY = (
    "cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan log "
    "log10 log1p log2 rint signbit sin sinh sqrt tan tanh trunc"
)
_IN_DOUBLE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("tan", "tan2", "tanh")},
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "finite": np.isfinite,
    "llrint": np.rint,
    "nearbyint": np.rint,
    "pow": np.power,
    "powi": np.power,
    "round": lambda x: np.where(abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def swapped(value: Any) -> Any:
    """For a global of a kernel, which may be one of these functions imported by name."""
    if callable(value) and getattr(value, "__module__", None) in [m.__name__ for m in MODULES]:
        return INTERPRETED.get(value.__name__, value)
    return value


def call(symbol: str, arguments: list[Any], result_type: Any) -> Any:
    name = re.sub("^__nv_(fast_)?", "", symbol)
    function = _IN_DOUBLE.get(name) or (_IN_DOUBLE.get(name[:-1]) if name[-1] in "fd" else None)
    if not function:
        raise NotImplementedError(f"libdevice's {symbol}")
    return function(*(argument.astype(np.float64) for argument in arguments)).astype(result_type)
