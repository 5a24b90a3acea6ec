"""The pytest plugin, loaded with `-p gpubuild.plugin`.

It runs in the worktree's env, needs only the standard library and pytest 7 or later, and
neither imports torch nor initialises CUDA.
"""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, get_args

import pytest

from gpubuild.mock import control
from gpubuild.mock.trace import Calls
from gpubuild.plugin.activity import ActivityWatcher, mock_is_requested
from gpubuild.plugin.recorder import Recorder
from gpubuild.plugin.selection import LaneSelector, is_check
from gpubuild.plugin.stream import STREAM, EventStream
from gpubuild.running.events import Gpus, LaneName

pytest_plugins = ["gpubuild.plugin.mock"] if mock_is_requested(os.environ) else []

_ONLY_ON_MOCK = "runs only on gpubuild's mock GPUs: use test_gpu"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpubuild", "set by gpubuild's sessions")
    group.addoption("--gpubuild-events", metavar="DIR", help="where to stream results")
    group.addoption("--gpubuild-lane", choices=get_args(LaneName), help="which tests to run")
    group.addoption("--gpubuild-gpus", choices=get_args(Gpus), help="which GPUs to expect")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, Any, None]:
    """Start recording before any of the project's code runs, since that may fail or crash."""
    options = early_config.known_args_namespace
    if not options.gpubuild_events:
        yield
        return
    stream = early_config.stash[STREAM] = EventStream(Path(options.gpubuild_events))
    early_config.add_cleanup(stream.close)
    recorder = Recorder(stream, early_config)
    early_config.pluginmanager.register(recorder)
    early_config.pluginmanager.register(LaneSelector(stream, options.gpubuild_lane, parser))
    if options.gpubuild_gpus != "none":
        early_config.pluginmanager.register(ActivityWatcher(stream, options.gpubuild_gpus))
    if options.gpubuild_lane == "checks":
        options.no_cov = True  # pytest-cov would replace the suite's figures with the checks'.
    _default_to_auto_workers(early_config)
    outcome = yield
    if outcome.excinfo:
        recorder.conftest_failed(outcome.excinfo[1])


def _default_to_auto_workers(config: pytest.Config) -> None:
    """Unlike an added `-n auto`, this yields to addopts and is harmless without xdist."""
    asked = config.known_args_namespace
    if getattr(asked, "numprocesses", 0) is None and not (asked.tx or getattr(asked, "trace", 0)):
        # pytest-cov reads the first before the options are parsed into the second.
        asked.numprocesses = config.option.numprocesses = "auto"


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "mock_cuda: runs only on gpubuild's mock GPUs, in a fresh process after the suite",
        "real_gpu: on gpubuild's mock GPUs, is skipped as needing a real GPU",
    ):
        config.addinivalue_line("markers", marker)


def pytest_runtest_setup(item: pytest.Item) -> None:
    # Reached only by a pytest that the user started: the suite lane deselects checks.
    if is_check(item) and not pytest_plugins:
        pytest.skip(_ONLY_ON_MOCK)


@pytest.fixture
def mock_cuda_calls(request: pytest.FixtureRequest) -> Iterator[Calls]:
    """The launches, copies and allocations on gpubuild's mock GPUs from now on."""
    if request.config.getoption("gpubuild_lane") == "suite":  # On real GPUs it would never run.
        pytest.fail(
            "a test that gets mock_cuda_calls through getfixturevalue must be marked mock_cuda",
            pytrace=False,
        )
    if not pytest_plugins:
        pytest.skip(_ONLY_ON_MOCK)
    control.set_tracing(True)
    yield Calls()
    control.set_tracing(False)
