"""Projects whose setup.py drives CMake, in a build folder of its own."""

import shutil
import subprocess

import pytest

from support.repos import PROJECTS
from support.stubs import make_wheel

VALUE = "import demo._C; print(demo._C.value())"
SETUP = """
    import os, subprocess, sys
    from setuptools import Extension, setup
    from setuptools.command.build_ext import build_ext

    class with_cmake(build_ext):
        def run(self):
            if not os.path.exists("build/cmake"):
                os.makedirs("build/cmake")
            options = [
                f"-DCMAKE_INSTALL_PREFIX={os.path.abspath(self.build_lib)}",
                f"-DPython_EXECUTABLE={sys.executable}",
                *os.environ.get("DEMO_OPTIONS", "").split(),
            ]
            subprocess.run(["cmake", "../..", *options], cwd="build/cmake", check=True)
            subprocess.run(["cmake", "--build", "build/cmake", "--target", "install"], check=True)

    setup(ext_modules=[Extension("demo._C", [])], cmdclass={"build_ext": with_cmake})
"""
GENERATED = """
    add_custom_command(
      OUTPUT made.h COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/value.txt made.h
      DEPENDS value.txt VERBATIM)
    target_sources(_C PRIVATE made.h)
    target_include_directories(_C PRIVATE ${CMAKE_BINARY_DIR})
    install(FILES scale.txt DESTINATION demo/data-1.0)
"""
WHEELS_ONLY = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "backend"
    backend-path = ["tools"]
"""


@pytest.fixture
def driven(plain, missing_tool):
    if shutil.which("cmake") is None:
        missing_tool("cmake")
    shutil.copy(PROJECTS / "backends/cmake/CMakeLists.txt", plain.folder)
    plain.append("CMakeLists.txt", GENERATED)
    plain.write("value.txt", "#define VALUE 1\n")
    plain.write("csrc/value.h", '#include "made.h"\n')
    plain.write("setup.py", SETUP)
    return plain


def test_what_is_installed_into_build_lib_is_used_and_never_stale(driven):
    data = driven.folder / "demo/data-1.0/scale.txt"
    assert driven.prints(VALUE, DEMO_OPTIONS="-DOFFSET=5") == "6"
    assert data.exists()
    assert "up to date" in driven.ok("build", DEMO_OPTIONS="-DOFFSET=5")
    assert driven.prints(VALUE) == "1"
    driven.write("value.txt", "#define VALUE 2\n", backdated=True)
    assert driven.prints(VALUE) == "2"
    driven.write("csrc/unused.h", "")
    assert " 0 compiled" in driven.ok("build")
    driven.ok("clean")
    assert not data.exists()
    assert not list(driven.folder.glob("demo/*.so"))


def test_a_folder_that_a_build_by_hand_left_is_not_trusted_and_still_works_by_hand(driven):
    def by_hand(*arguments):
        subprocess.run(["cmake", *arguments], cwd=driven.folder, env=driven.environ, check=True)

    by_hand("-B", "build/cmake", "-DOFFSET=5")
    assert driven.prints(VALUE) == "1"
    by_hand("--build", "build/cmake", "--clean-first")


def test_an_in_tree_backend_with_no_editable_hook_makes_a_whole_wheel(plain, wheels):
    make_wheel(wheels, "tool", "1.0")
    plain.write("tools/backend.py", "from setuptools.build_meta import build_wheel\n")
    plain.append("tools/backend.py", "get_requires_for_build_wheel = lambda _: ['tool']\n")
    plain.append("pyproject.toml", WHEELS_ONLY)
    plain.write("demo/gone.py", "")
    assert plain.prints(VALUE) == "1"
    plain.replace("demo/__init__.py", "worktree", "edited")
    assert "up to date" in plain.ok("build")
    (plain.folder / "demo/gone.py").unlink()
    plain.write("csrc/value.h", "#define VALUE 2\n", backdated=True)
    assert "installing" not in plain.ok("build")
    assert plain.prints(f"{VALUE}; print(demo.ORIGIN)").split() == ["2", "edited"]
    assert not (plain.folder / "demo/gone.py").exists()
    plain.replace("tools/backend.py", "['tool']", "[]")
    plain.write("csrc/value.h", "#define VALUE 3\n")
    assert plain.prints(VALUE) == "3"
    assert "tool" not in plain.env_packages()
