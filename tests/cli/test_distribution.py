"""gpubuild as users get it: a wheel that is made from the sdist, and used outside the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from support.paths import TOP
from support.repos import TOOLS

SUITE = "src/gpubuild/sessions/conformance/suite"


def output(*command, cwd=TOP):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def tracked(*paths):
    names = output("git", "ls-files", "-z", *paths).split("\0")
    return [name for name in names if (TOP / name).is_file()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """From a copy, as an egg-info in the checkout would list files that the settings miss."""
    folder = tmp_path_factory.mktemp("source")
    for name in tracked():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(TOP / name, folder / name)
    (folder / SUITE).symlink_to((TOP / SUITE).readlink())
    output(sys.executable, "-m", "build", "--no-isolation", cwd=folder)
    (made,) = folder.glob("dist/*.whl")
    return made


def test_the_wheel_holds_every_source_file(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    suite = tracked("conformance/*.toml", "conformance/*/*", ":!conformance/recorded")
    assert held == {*tracked("src"), *(SUITE + n.removeprefix("conformance") for n in suite)}


def test_it_builds_and_tests_when_installed_elsewhere(wheel, plain, tmp_path):
    venv.create(tmp_path / "tool", symlinks=True)
    python = tmp_path / "tool/bin/python"
    output(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel)
    (site,) = tmp_path.glob("tool/lib/*/site-packages")
    # The dependencies. This does not run the .pth files there, which lead to the checkout.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(TOOLS / "ninja", python.parent)

    tool = python.with_name("gpubuild")
    assert "1 passed" in plain.ok("build", "test", tool=tool)
    assert plain.prints("import gpubuild; print(gpubuild.__file__)", tool=tool).startswith(
        str(site)
    )


def test_nothing_installs_it_by_name():
    """The name on PyPI is someone else's."""
    by_name = re.compile(
        r"(?:(?:pip3?|pipx|tool) (?:install|run|inject \S+)|uvx|uv add)(?: -\S+)*"
        r" +['\"]?gpubuild(?![\w/.-]| ?@)"
        r"|(?:install\(|dependencies = \[)[^\])]*['\"]gpubuild(?![\w/.-]| ?@)"
    )
    name = "gpubuild"
    assert by_name.search(f"pipx inject nox {name}")
    assert by_name.search(f'# dependencies = ["nox", "{name}>=1"]')
    assert [f for f in tracked() if by_name.search((TOP / f).read_text(errors="replace"))] == []
