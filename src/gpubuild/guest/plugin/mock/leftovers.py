"""Keeps the work that one test gave to streams out of the next."""

import sys
from collections.abc import Generator

import pytest

from gpubuild.guest.mock import control

_TORCH_SETUP = "gpubuild.guest.mock.torch_setup"  # Imported along with torch.


class LeftoverWork:
    def __init__(self) -> None:
        self._is_the_tests_own = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        control.forget_all_history()
        if torch_setup := sys.modules.get(_TORCH_SETUP):
            torch_setup.clean_up_failed_capture()
        yield
        # A fixture's kernel may be meant to outlast the test.
        self._is_the_tests_own = not control.has_unfinished_work()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        """Not sooner, since a teardown may give what a kernel or a callback waits for."""
        yield
        if self._is_the_tests_own:
            control.finish_work()
