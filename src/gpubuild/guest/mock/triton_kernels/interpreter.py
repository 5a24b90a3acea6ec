"""The parts of Triton that the mock uses. gpubuild's own environment has no types for them."""

from importlib import import_module
from typing import Any

tl: Any = import_module("triton.language")
ir: Any = import_module("triton._C.libtriton").ir
interpreter: Any = import_module("triton.runtime.interpreter")
semantic: Any = interpreter.interpreter_semantic
Handle: Any = interpreter.TensorHandle
JITFunction: Any = import_module("triton.runtime").JITFunction
