"""The pytest plugin, loaded with `-p gpubuild.plugin`.

It runs in the worktree's env, needs only the standard library and pytest 7 or later, and
neither imports torch nor initialises CUDA.
"""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from gpubuild.guest.mock import control
from gpubuild.guest.mock.trace import Calls
from gpubuild.guest.plugin.isolation import Isolator
from gpubuild.guest.plugin.recording.activity import mock_is_requested
from gpubuild.guest.plugin.seeding import Seeding
from gpubuild.guest.plugin.selection import is_check
from gpubuild.guest.protocol.lane_names import CHECKS
from gpubuild.guest.protocol.orders import Orders

pytest_plugins = ["gpubuild.guest.plugin.mock.outcomes"] if mock_is_requested(os.environ) else []

_ONLY_ON_MOCK = "runs only on gpubuild's mock GPUs: use test_gpu"


# Before any conftest imports torch, which writes its default cache folder into the environment.
_ENVIRON = dict(os.environ)
_ORDERS = pytest.StashKey[Orders]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpubuild", "set by gpubuild's sessions")
    group.addoption("--gpubuild-orders", metavar="FILE", help="what to run, and where to record it")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, Any, None]:
    """Start recording before any of the project's code runs, since that may fail or crash."""
    file = early_config.known_args_namespace.gpubuild_orders
    if not file:
        early_config.pluginmanager.register(Isolator(_ENVIRON, None))
        yield
        return
    from gpubuild.guest.plugin.assembly import join_session

    early_config.pluginmanager.register(Seeding())
    orders = early_config.stash[_ORDERS] = Orders.load(Path(file))
    recorder = join_session(early_config, parser, orders, Path(file).parent, _ENVIRON)
    outcome = yield
    if outcome.excinfo:
        recorder.conftest_failed(outcome.excinfo[1])


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "mock_cuda: runs only on gpubuild's mock GPUs, in a fresh process after the suite",
        "real_gpu: on gpubuild's mock GPUs, is skipped as needing a real GPU",
        "gpus(n): in gpubuild's sessions, runs after the suite with n GPUs to itself",
        "no_multi_gpu(reason): keeps out of gpubuild's test_multi_gpu",
    ):
        config.addinivalue_line("markers", marker)
    # Shards that end together race to remove old runs' temporary folders, and the loser warns.
    config.addinivalue_line("filterwarnings", r"ignore:\(rm_rf\) error removing .*/garbage-")


def pytest_runtest_setup(item: pytest.Item) -> None:
    # Reached only by a pytest that the user started: the suite lane deselects checks.
    if is_check(item) and not pytest_plugins:
        pytest.skip(_ONLY_ON_MOCK)


@pytest.fixture
def mock_cuda_calls(request: pytest.FixtureRequest) -> Iterator[Calls]:
    """The launches, copies and allocations on gpubuild's mock GPUs from now on."""
    orders = request.config.stash.get(_ORDERS, None)
    if orders and orders.lane != CHECKS:  # On real GPUs it would never run.
        pytest.fail(
            "a test that gets mock_cuda_calls through getfixturevalue must be marked mock_cuda",
            pytrace=False,
        )
    if not pytest_plugins:
        pytest.skip(_ONLY_ON_MOCK)
    control.set_tracing(True)
    yield Calls()
    control.set_tracing(False)


@pytest.fixture(scope="session")
def shard_device(pytestconfig: pytest.Config) -> str:
    """The shard's GPU in test_multi_gpu. Otherwise the first GPU that the run may use, or cpu."""
    from gpubuild.testing import DeviceScope, test_devices

    orders = pytestconfig.stash.get(_ORDERS, None)
    return (orders and orders.shard_device) or next(iter(test_devices(DeviceScope.CUDA)), "cpu")
