"""Choosing the shortcut for a compile, and falling back to the plain command."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.building.compiler.slots import Slots
from gpubuild.building.compiler.steps import InDoubt
from gpubuild.guest.compiles.job import Job
from gpubuild.guest.compiles.options import Options
from gpubuild.machine import process

# A compiler may start a launcher again, as when nvcc's gcc is a link to ccache. That launcher must
# not wait for the slot that this one holds.
_HOLDS_SLOT = "_GPUBUILD_COMPILE_SLOT"


def compile_with_shortcuts(job: Job, options: Options) -> tuple[int, str]:
    with ExitStack() as held:
        if _HOLDS_SLOT not in os.environ:
            os.environ[_HOLDS_SLOT] = "1"
            held.callback(os.environ.pop, _HOLDS_SLOT)
            # The others are a full disk, output of an unknown form, and a missing program.
            with suppress(InDoubt, OSError, ValueError, GpubuildError):
                slots = Slots(Path(options.objects), options.jobs)
                held.enter_context(slots.own())
                return _take_shortcut(job, options, slots)
        return process.step(job.command(), cwd=Path(job.cwd)), ""


def _take_shortcut(job: Job, options: Options, slots: Slots) -> tuple[int, str]:
    if job.is_nvcc:
        from gpubuild.building.compiler.nvcc_stages import compile_in_stages

        return compile_in_stages(job, options, slots)
    from gpubuild.building.compiler.precompiled import compile_with_header

    return compile_with_header(job, options, slots)
