"""The interpreter's operations, with checked memory and with a GPU's results for small floats."""

import dataclasses
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from gpubuild.guest.mock import stand_ins
from gpubuild.guest.mock.triton_kernels import libdevice, small_floats
from gpubuild.guest.mock.triton_kernels.triton_internals import (
    Handle,
    interpreter,
    ir,
    numpy_dtype,
    tl,
)

USERS_CODE = "__gpubuild_users_code__"
"""Is among the globals of the functions whose lines a fault may name."""

_Plain: Any = interpreter.InterpreterBuilder


class Stopped(RuntimeError):
    """A fault has ended the kernel, and has been reported."""


def widened(handle: Any) -> Any:
    if not small_floats.is_small(handle.dtype):
        return handle
    return Handle(small_floats.decode(handle.data, handle.dtype.scalar.name), tl.float32)


def narrowed(handle: Any, dtype: Any) -> Any:
    if not small_floats.is_small(dtype) or handle.data.dtype == bool:
        return handle
    return Handle(small_floats.encode(handle.data, dtype.scalar.name), dtype.scalar)


def _in_float32(operation: Callable[..., Any]) -> Callable[..., Any]:
    def run(self: Any, *args: Any) -> Any:
        wide = (widened(arg) if isinstance(arg, Handle) else arg for arg in args)
        return narrowed(operation(self, *wide), args[0].dtype)

    return run


class Builder(_Plain):  # type: ignore[misc]
    def __init__(self, kernel: str, options: Any, timeout: float) -> None:
        super().__init__()
        self.options: Any = dataclasses.replace(
            self.options,
            debug=bool(options.debug),
            sanitize_overflow=bool(options.debug and options.sanitize_overflow),
            allowed_dot_input_precisions=options.allowed_dot_input_precisions,
        )
        self._kernel, self._timeout = kernel, timeout

    def start_program(self, x: int, y: int, z: int) -> None:
        self.set_grid_idx(x, y, z)
        self._started = time.thread_time()

    def check_time(self) -> None:
        if self._timeout and time.thread_time() - self._started > self._timeout:
            what = f"a loop was still running after {self._timeout:g} s (mock.timeout)"
            stand_ins.report_endless_loop(self._place(), what)
            raise Stopped("CUDA error: the launch timed out and was terminated")

    def create_assert(self, condition: Any, message: str) -> None:
        if not condition:
            stand_ins.report_trap(self._place(), f"device-side assert: {message}")
            raise Stopped("CUDA error: device-side assert triggered")

    def create_assume(self, condition: Any) -> None:
        if not condition:
            stand_ins.report_trap(self._place(), "the condition of tl.assume is false")
            raise Stopped("the condition of tl.assume is false")

    def create_masked_load(self, ptrs: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
        return super().create_masked_load(*self._reach(ptrs, mask, stand_ins.READ), *args, **kwargs)

    def create_masked_store(self, ptrs: Any, value: Any, mask: Any, *args: Any) -> Any:
        ptrs, mask = self._reach(ptrs, mask, stand_ins.WRITE)
        return super().create_masked_store(ptrs, _as_stored(value, ptrs), mask, *args)

    def create_atomic_rmw(self, op: Any, ptrs: Any, value: Any, mask: Any, *args: Any) -> Any:
        if small_floats.is_small(ptrs.get_element_ty()):
            raise NotImplementedError(f"atomics on {ptrs.get_element_ty()}")
        # A lock or a flag is often set by an exchange whose result is dropped.
        uses = stand_ins.WRITE | (0 if op == ir.ATOMIC_OP.XCHG else stand_ins.READ)
        ptrs, mask = self._reach(ptrs, mask, uses)
        return super().create_atomic_rmw(op, ptrs, value, mask, *args)

    def create_atomic_cas(self, ptrs: Any, *args: Any) -> Any:
        everywhere = Handle(np.ones(ptrs.data.shape, bool), tl.int1)
        ptrs, mask = self._reach(ptrs, everywhere, stand_ins.READ | stand_ins.WRITE)
        nowhere = np.zeros(1, np.uint64)  # It takes no mask, so suppressed faults land here.
        ptrs.data[~mask.data] = nowhere.ctypes.data
        return super().create_atomic_cas(ptrs, *args)

    def get_bf16(self, value: float) -> Any:
        return Handle(small_floats.encode(np.array([value]), "bf16"), tl.bfloat16)

    def cast_impl(self, source: Any, to: Any) -> Any:
        source = widened(source)
        if small_floats.is_small(to):
            return Handle(small_floats.encode(source.data, to.scalar.name), to.scalar)
        return super().cast_impl(source, to)

    def create_fp_to_fp(self, source: Any, to: Any, rounding: Any) -> Any:
        if rounding is None or rounding == ir.ROUNDING_MODE.RTNE:
            return self.cast_impl(source, to)
        values = widened(source).data
        return Handle(small_floats.encode(values, to.scalar.name, toward_zero=True), to.scalar)

    @_in_float32
    def binary_op(self, *args: Any) -> Any:
        result = super().binary_op(*args)
        return Handle(result.data, tl.int1) if result.data.dtype == bool else result

    unary_op = _in_float32(_Plain.unary_op)
    create_clampf = _in_float32(_Plain.create_clampf)
    create_erf = _in_float32(_Plain.create_erf)
    create_rsqrt = _in_float32(_Plain.create_rsqrt)

    @_in_float32
    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        fused = x.data.astype(np.float64) * y.data + z.data
        return Handle(fused.astype(z.data.dtype), z.dtype.scalar)

    def create_dot(self, a: Any, b: Any, total: Any, *args: Any) -> Any:
        return narrowed(super().create_dot(*map(widened, (a, b, total)), *args), total.dtype)

    def create_dot_scaled(self, *_: Any) -> Any:
        raise NotImplementedError("tl.dot_scaled")

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, arguments: list[Any], result: Any, pure: bool
    ) -> Any:
        values = [argument.data for argument in arguments]
        dtype = numpy_dtype(result.scalar)
        return Handle(libdevice.call(symbol, values, dtype), result.scalar)

    def create_inline_asm(self, *_: Any) -> Any:
        raise NotImplementedError("inline assembly")

    def create_umulhi(self, a: Any, b: Any) -> Any:
        unsigned = f"u{a.data.itemsize}"
        result = super().create_umulhi(*(Handle(x.data.view(unsigned), x.dtype) for x in (a, b)))
        return Handle(result.data.view(a.data.dtype), a.dtype.scalar)

    def _reach(self, ptrs: Any, mask: Any, uses: int) -> tuple[Any, Any]:
        addresses = np.array(ptrs.data, np.uint64, order="C")
        masks = np.array(np.broadcast_to(mask.data, addresses.shape), bool, order="C")
        item_bytes = max(ptrs.get_element_ty().primitive_bitwidth // 8, 1)
        if not stand_ins.reach(self._place(), addresses, masks, item_bytes, uses):
            raise Stopped("CUDA error: an illegal memory access was encountered")
        return Handle(addresses, ptrs.dtype), Handle(masks, tl.int1)

    def _place(self) -> stand_ins.Place:
        frame: FrameType | None = sys._getframe()
        while frame and USERS_CODE not in frame.f_globals:
            frame = frame.f_back
        location = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
        return stand_ins.place(self._kernel, location, f"program {self.grid_idx}")


def _as_stored(value: Any, ptrs: Any) -> Any:
    """The interpreter writes as many bytes as NumPy's type has, which is not always Triton's."""
    dtype = numpy_dtype(ptrs.get_element_ty())
    return Handle(np.broadcast_to(value.data, ptrs.data.shape).astype(dtype), value.dtype)
