"""Notices which tests use a GPU, and whether it is the kind of GPU that the lane claims."""

import os
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from gpubuild.guest.mock import control, variables
from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.protocol import events

# Kept on the report, so that it survives plugins that run each test in a forked child.
_USED_GPU = "gpubuild_used_gpu"


def mock_is_requested() -> bool:
    return variables.PROFILES in os.environ


def used_gpu(report: pytest.TestReport) -> bool:
    return bool(getattr(report, _USED_GPU, False))


class ActivityWatcher:
    def __init__(self, stream: EventStream, gpus: events.GpuKind) -> None:
        self._stream = stream
        self._gpus = gpus
        self._count: Callable[[], int] = control.activity if gpus == "mock" else _torch_allocations
        self._before = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self) -> None:
        if problem := self._wrong_gpus():
            self._stream.write(problem)
            raise pytest.UsageError(problem.message)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self._before = self._count()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        if call.when == "call":
            # Not `>`: a test may reset torch's counters.
            setattr(outcome.get_result(), _USED_GPU, self._count() not in (0, self._before))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._gpus == "real" and control.is_loaded():
            self._stream.write(_MOCK_IN_REAL_LANE)

    def _wrong_gpus(self) -> events.Broken | None:
        if self._gpus == "real" and (mock_is_requested() or control.is_loaded()):
            return _MOCK_IN_REAL_LANE
        if self._gpus == "mock" and not mock_is_requested():
            return _NO_MOCK_IN_MOCK_LANE
        return None


_MOCK_IN_REAL_LANE = events.Broken(
    "gpubuild's mock CUDA is on in a run that is meant for real GPUs",
    details="",
    fix="start gpubuild outside `gpubuild run`, and keep the mock's libraries out of LD_PRELOAD",
)
_NO_MOCK_IN_MOCK_LANE = events.Broken(
    "gpubuild's mock CUDA is off in a run that is meant for it",
    details="",
    fix="look for a conftest or plugin that clears the environment",
)


def _torch_allocations() -> int:
    """How many blocks torch has ever allocated on any GPU. Asking never initialises CUDA."""
    try:
        cuda = sys.modules["torch"].cuda
        if not cuda.is_initialized():
            return 0
        # The cudaMallocAsync backend counts no blocks. Its peak at least tells of some tests.
        return sum(
            int(stats.get("allocation.all.allocated") or stats.get("allocated_bytes.all.peak", 0))
            for stats in map(cuda.memory_stats, range(cuda.device_count()))
        )
    except Exception:  # No torch, or the test has patched it. Either way no use is proven.
        return 0
