import compileall
import os
import shutil
import signal
import sysconfig

import pytest

from support.paths import TOP

pytest_plugins = [f"support.fixtures.{name}" for name in ("hosts", "pytest_projects", "repos")]


def pytest_addoption(parser):
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="fail, instead of skipping, a test whose tool (cargo, conda, ...) is missing",
    )


def pytest_configure(config):
    # On GitHub, the failures that these tests provoke must not be reported as the job's own.
    for name in [name for name in os.environ if name.startswith("GITHUB_")]:
        del os.environ[name]
    # `pytest &` starts with SIGINT ignored, and `nohup` with SIGHUP. Tests of those would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if not hasattr(config, "workerinput"):
        # The tests start thousands of Pythons, which mostly may not write bytecode. With none,
        # each compiles gpubuild, pip and setuptools again, and that is half of its time.
        for folder in (TOP / "src", sysconfig.get_path("purelib")):
            compileall.compile_dir(folder, quiet=2)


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
