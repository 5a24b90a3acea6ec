"""Runs Triton kernels with Triton's own interpreter, on the mock's memory.

TRITON_INTERPRET is not used. With it, `triton.jit` returns an object that torch.compile does not
know, nothing checks that the kernel would compile, and child processes inherit the setting.
"""

from collections.abc import Callable
from typing import Any

from gpubuild.guest.mock.refusal import refuse


def install(triton: Any) -> None:
    kernel, autotuner = triton.runtime.JITFunction, triton.runtime.Autotuner
    plain_run = kernel.run

    def run(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        try:
            from gpubuild.guest.mock.triton_kernels import launch
        except ImportError as error:
            refuse(f"Triton's interpreter cannot be imported: {error}")
        return launch.run(self, plain_run, args, kwargs, None if warmup else grid)

    kernel.run = run
    # Timings mean nothing here, and must never reach the cache that runs on a real GPU read.
    autotuner.do_bench = property(lambda _: _try_once, lambda _, __: None)
    autotuner.check_disk_cache = lambda _, key, configs, benchmark: benchmark()


def _try_once(call: Callable[[], object], **_: object) -> list[float]:
    """Every configuration runs, as on a GPU. The first that compiles wins the tie."""
    call()
    return [1.0] * 3
