"""The parts of Triton that the mock uses. Its interpreter is private, and has no types."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

tl: Any = import_module("triton.language")
ir: Any = import_module("triton._C.libtriton").ir
interpreter: Any = import_module("triton.runtime.interpreter")
semantic: Any = interpreter.interpreter_semantic
Handle: Any = interpreter.TensorHandle
JITFunction: Any = import_module("triton.runtime").JITFunction
numpy_dtype: Any = interpreter._get_np_dtype
as_argument: Any = interpreter._implicit_cvt
patch_language: Any = interpreter._patch_lang
Patches: Any = interpreter._LangPatchScope


def replace_compiler(kernel: Any, compiler: Callable[..., object]) -> None:
    kernel._do_compile = compiler
