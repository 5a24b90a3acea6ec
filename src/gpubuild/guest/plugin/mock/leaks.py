"""Strict mode: has the mock look for leaked device memory where a test can be blamed for it."""

from collections.abc import Generator
from typing import Any

import pytest

from gpubuild.guest.mock import control


class LeakChecker:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield
        control.report_leaks(everything=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        yield
        control.report_leaks(everything=False)
        control.end_leak_period()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Finds what outlived the test that allocated it, and was lost later."""
        control.report_leaks(everything=True)
