"""No other checkout, editable install or import hook of the project supplies a module."""

import subprocess
import sys
import zipfile

import pytest

from support.repos import Repo
from support.stubs import add_package

# As scikit-build-core and meson-python do, it goes first, ignores `path`, and builds when asked.
FRONT_FINDER = """
import importlib.util, pathlib, sys

class Finder:
    def find_spec(self, name, path=None, target=None):
        home = pathlib.Path({checkout!r}, *name.split("."))
        for file in (home / "__init__.py", home.with_suffix(".py")):
            if name.partition(".")[0] == "demo" and file.exists():
                pathlib.Path({checkout!r}, "rebuilt").touch()
                return importlib.util.spec_from_file_location(name, file)

finder = Finder()
"""
CHECKS = """
import importlib, multiprocessing, subprocess, sys

import pytest

def origins():
    found = [importlib.import_module(name).ORIGIN for name in ("demo", "demo.data.table")]
    for name in ("demo.deleted", "demo.data.deleted"):
        with pytest.raises(ModuleNotFoundError):
            importlib.import_module(name)
    return found

def test_in_a_worker():
    assert origins() == ["worktree"] * 2

@pytest.mark.parametrize("python", [[sys.executable], [sys.executable, "-I"], ["python"]])
def test_in_a_child_that_stands_in_the_other_checkout(python):
    code = "import demo.data.table; print(demo.ORIGIN, demo.data.table.ORIGIN)"
    printed = subprocess.check_output([*python, "-c", code], cwd={checkout!r}, text=True)
    assert printed.split() == ["worktree"] * 2

def test_in_a_spawned_child():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(origins) == ["worktree"] * 2
"""


@pytest.fixture
def checkout(plain, tmp_path):
    """Another checkout, with modules that the worktree lacks. `data` has no __init__.py."""
    plain.write("demo/data/table.py", "ORIGIN = 'worktree'")
    other = Repo(tmp_path / "other", "plain")
    for name in ("__init__", "deleted", "data/table", "data/deleted"):
        other.write(f"demo/{name}.py", "ORIGIN = 'other'")
    other.write("demo_tools.py", "")
    return other.folder


def install_with_setuptools(site, checkout):
    (checkout / "setup.py").unlink()
    code = "import setuptools.build_meta as backend; backend.build_editable('.')"
    subprocess.run([sys.executable, "-c", code], cwd=checkout, check=True, capture_output=True)
    with zipfile.ZipFile(next(checkout.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert list(site.glob("__editable__*finder.py"))


def install_a_path(site, checkout):
    (site / "demo.pth").write_text(f"{checkout}\n")


def install_a_front_finder(site, checkout):
    (site / "demo_finder.py").write_text(FRONT_FINDER.format(checkout=str(checkout)))
    (site / "demo.pth").write_text(
        "import sys, demo_finder; sys.meta_path.insert(0, demo_finder.finder)\n"
    )


def add_metadata(site, entry_points=""):
    info = site / "demo-0.1.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: demo\nVersion: 0.1\n")
    (info / "RECORD").write_text("demo.pth,,\n")
    (info / "entry_points.txt").write_text(entry_points)


@pytest.mark.parametrize(
    "install", [install_with_setuptools, install_a_path, install_a_front_finder]
)
def test_an_editable_checkout_loses_in_workers_and_children(plain, stub_host, checkout, install):
    install(stub_host.site, checkout)
    code = "import demo; print(demo.ORIGIN)"
    assert subprocess.check_output([stub_host.python, "-Ic", code], text=True) == "other\n"
    plain.write("tests/test_origins.py", CHECKS.format(checkout=str(checkout)))
    plain.ok("test", "--", "-n1")
    assert [outcome for outcome, _ in plain.junit().values()] == ["passed"] * 6


@pytest.mark.parametrize("install", [install_a_path, install_a_front_finder])
def test_the_start_up_files_of_an_installed_checkout_are_skipped(
    plain, stub_host, checkout, install
):
    install(stub_host.site, checkout)
    add_metadata(stub_host.site)
    code = (
        "from importlib.util import find_spec; import pytest; "
        "print(find_spec('demo.deleted'), find_spec('demo_tools'))"
    )
    assert plain.prints(code) == "None None"
    assert not (checkout / "rebuilt").exists()


def test_a_start_up_file_that_imports_the_project_gets_the_worktree(plain, stub_host, checkout):
    plain.ok("build")
    (stub_host.site / "demo.pth").write_text(f"{checkout}\nimport demo\n")
    assert plain.prints("print(sys.modules['demo'].ORIGIN)") == "worktree"


def test_a_hook_that_is_put_first_later_loses(plain, checkout):
    ways = [
        "sys.meta_path.insert(0, finder)",
        "sys.meta_path[:0] = [finder]",
        "sys.meta_path = [finder, *sys.meta_path]; import colorsys",
    ]
    for way in ways:
        code = f"exec({FRONT_FINDER.format(checkout=str(checkout))!r}); {way}; "
        code += "import demo.data.table; print(demo.ORIGIN, demo.data.table.ORIGIN)"
        assert plain.prints(code) == "worktree worktree", way


def test_a_pytest_plugin_comes_from_the_worktree_with_its_asserts_rewritten(plain, stub_host):
    add_package(stub_host.site, "demo", "0.1", code="ORIGIN = 'other'")
    for name in ("plugin", "old_plugin"):
        (stub_host.site / f"demo/{name}.py").write_text("raise SystemExit('the old plugin')")
    (stub_host.site / "demo-0.1.dist-info/entry_points.txt").write_text(
        "[pytest11]\ndemo = demo.plugin\nold = demo.old_plugin\n"
    )
    plain.append("pyproject.toml", '[project.entry-points.pytest11]\ndemo = "demo.plugin"\n')
    plain.write(
        "demo/plugin.py",
        """
        import pytest

        pytest.register_assert_rewrite("demo.checks")

        @pytest.fixture
        def check():
            from demo.checks import check
            return check
        """,
    )
    plain.write("demo/checks.py", "def check(value):\n    assert value == 2\n")
    test = """
        import demo, pytest

        def test_plugin(check):
            assert demo.ORIGIN == "worktree"
            with pytest.raises(AssertionError, match="assert 1 == 2"):
                check(1)
        """
    plain.write("tests/test_plugin.py", test)
    # -p makes pytest's rewriter look for the package itself, along sys.path.
    plain.ok("test", "--", "-n1", "-p", "demo")
    assert plain.junit()["test_plugin"][0] == "passed"
