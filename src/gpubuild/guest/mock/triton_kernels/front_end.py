"""Puts a kernel through the first stage of Triton's compiler, which finds the errors in it.

The interpreter takes much that the compiler refuses. And once the compiler has taken a kernel, an
exception from the interpreter is known to be no fault of the kernel's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from gpubuild.guest.mock.refusal import refuse
from gpubuild.guest.mock.triton_kernels.triton_internals import ir, replace_compiler


@dataclass(frozen=True)
class Checked:
    """Stands where Triton would have a compiled kernel."""

    name: str
    argument_types: Mapping[str, Any]
    options: Any

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"the `{name}` of a compiled Triton kernel")

    def __getitem__(self, grid: object) -> NoReturn:
        refuse("launching a compiled Triton kernel")


def check(
    kernel: Any, plain_run: Callable[..., Checked], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Checked:
    """Triton binds, specialises and caches as usual. Only its compiler is replaced."""
    replace_compiler(kernel, partial(_compile, kernel))
    return plain_run(kernel, *args, grid=None, warmup=True, **kwargs)


def _compile(
    kernel: Any,
    key: str,
    signature: Mapping[str, Any],
    device: int,
    constants: Any,
    options: Any,
    attributes: Any,
    warmup: bool,
) -> Checked:
    if kernel.is_gluon():
        refuse("Gluon kernels")
    cache, _, target, backend, _ = kernel.device_caches[device]
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = kernel.ASTSource(kernel, signature, constants, attributes)
    source.hash()  # Notes the globals that the kernel uses, so that Triton sees one change.
    functions = backend.get_codegen_implementation(options)
    source.make_ir(target, options, functions, backend.get_module_map(), context)
    checked = cache[key] = Checked(kernel.__name__, signature, options)
    return checked
