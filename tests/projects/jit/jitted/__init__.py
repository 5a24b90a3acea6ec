"""Compiles its sources when they are first used. They include none of torch's headers."""

import ctypes
from pathlib import Path

from torch.utils.cpp_extension import load

SOURCES = Path(__file__).parent / "csrc"


def library(source, **options):
    file = load(
        Path(source).stem,
        [str(SOURCES / source)],
        extra_include_paths=[str(SOURCES / "first"), str(SOURCES / "include")],
        is_python_module=False,
        **options,
    )
    return ctypes.CDLL(file)


def value(**options):
    return library("value.cpp", **options).value()


def scale_(values):
    library("scale.cu").scale(ctypes.c_void_p(values.data_ptr()), values.numel())
    return values
