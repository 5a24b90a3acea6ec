"""Names what initialised CUDA before the tests, when a test's forked child cannot use it."""

import os
import sys
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

_TORCH_COMPLAINT = "Cannot re-initialize CUDA in forked subprocess"


class ForkExplainer:
    def __init__(self) -> None:
        self._culprit = ""

    def pytest_sessionstart(self) -> None:
        self._suspect("a plugin or a conftest.py")

    def pytest_collectstart(self) -> None:
        self._suspect("a conftest.py")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        yield
        if isinstance(collector, pytest.File | pytest.Class):
            self._suspect(f"importing {collector.nodeid}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not (self._culprit and report.failed and hasattr(report.longrepr, "addsection")):
            return
        if _TORCH_COMPLAINT in report.longreprtext or _TORCH_COMPLAINT in report.capstderr:
            report.longrepr.addsection(
                "gpubuild",
                f"CUDA was initialised before any test, by {self._culprit}, and a forked child "
                "cannot use it: move that call into a fixture, or start children with spawn",
            )

    def _suspect(self, name: str) -> None:
        with suppress(Exception):  # No torch, or only a part of it so far.
            if not self._culprit and (
                sys.modules["torch"].cuda.is_initialized() or _driver_is_up()
            ):
                self._culprit = name


def _driver_is_up() -> bool:
    """`torch.cuda.is_available()` is enough for that. Until then, the driver refuses any call."""
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
