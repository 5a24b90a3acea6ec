import os
import shutil
import signal

import pytest

pytest_plugins = [f"support.fixtures.{name}" for name in ("hosts", "pytest_projects", "repos")]


def pytest_addoption(parser):
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="fail, instead of skipping, a test whose tool (cargo, conda, ...) is missing",
    )


def pytest_configure():
    # On GitHub, the failures that these tests provoke must not be reported as the job's own.
    for name in [name for name in os.environ if name.startswith("GITHUB_")]:
        del os.environ[name]
    # A shell starts `pytest &` with SIGINT ignored, and the tests of Ctrl-C would wait forever.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def missing_tool(pytestconfig):
    """Ends a test that this machine lacks something for."""
    return pytest.fail if pytestconfig.getoption("--require-tools") else pytest.skip


@pytest.fixture(scope="session")
def cargo(missing_tool):
    return shutil.which("cargo") or missing_tool("no cargo")


@pytest.fixture(scope="session")
def ccache(missing_tool):
    return shutil.which("ccache") or missing_tool("no ccache")
