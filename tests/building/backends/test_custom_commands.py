"""Projects whose setup.py has build commands of its own."""

import textwrap
import uuid

import pytest

from support.repos import Repo

VALUE = "import demo._C; print(demo._C.value())"
SETUP = """
import os, shutil
from pathlib import Path
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

class custom(build_ext):
{}

macros = [("SCALE", "1"), ("OFFSET", "0")]
setup(
    ext_modules=[Extension("demo._C", ["csrc/module.c", "csrc/more.c"], define_macros=macros)],
    cmdclass=dict(build_ext=custom),
)
"""
RETRIES_ALL = """
    def build_extensions(self):
        try:
            super().build_extensions()
        except CompileError:
            self.extensions[0].define_macros.append(("PORTABLE", "1"))
            super().build_extensions()
"""
RETRIES_A_FILE = """
    def build_extensions(self):
        plain = self.compiler._compile

        def retrying(output, source, suffix, flags, *rest):
            print("wrapped", source)
            try:
                plain(output, source, suffix, flags, *rest)
            except CompileError:
                plain(output, source, suffix, [*flags, "-DPORTABLE"], *rest)

        self.compiler._compile = retrying
        super().build_extensions()
"""
BENEATH_TORCH = """
    def build_extensions(self):
        plain = self.compiler._compile

        def checking(output, source, *rest):
            plain(output, source, *rest)
            print("wrapped", source, os.path.exists(output))

        self.compiler._compile = checking
        self.use_ninja = False
        super().build_extensions()
"""
COPIES_THE_LIBRARY = """
    def build_extension(self, extension):
        super().build_extension(extension)
        shutil.copy(self.get_ext_fullpath(extension.name), Path(self.build_lib, "demo/copy.bin"))
"""
WRITES_A_TABLE = """
    def run(self):
        super().run()
        Path(self.build_lib, "demo/table.py").write_text("SIZE = " + Path("scale.txt").read_text())
"""
SLOW_WHEN_PORTABLE = """\
    #!/bin/sh
    case "$*" in *PORTABLE*more.c*) sleep 4; esac
    exec cc "$@"
"""


def customise(repo, methods):
    repo.write("setup.py", SETUP.format(textwrap.indent(textwrap.dedent(methods), "    ")))
    repo.write("csrc/more.c", "int more;\n")
    repo.environ["GPUBUILD_BUILD_JOBS"] = "2"


@pytest.mark.parametrize("methods", [RETRIES_ALL, RETRIES_A_FILE], ids=["all", "file"])
def test_a_compile_may_fail_where_the_project_expects_it(plain, methods):
    customise(plain, methods)
    plain.write("csrc/more.c", "#ifndef PORTABLE\nnot C\n#endif\n")
    assert plain.prints(VALUE) == "1"
    assert (plain.folder / ".gpubuild/logs/build.log").read_text().count("wrapped csrc/more") <= 1


def test_a_wrapper_beneath_torchs_runs_once_and_finds_its_object(tmp_path, cuda_host):
    repo = Repo(tmp_path / "repo", "plain", cuda_host.python)
    customise(repo, BENEATH_TORCH)
    repo.append("setup.py", f"# {uuid.uuid4()}\n")  # The shared cache is not to answer.
    repo.replace(
        "setup.py",
        "setuptools.command.build_ext import",
        "torch.utils.cpp_extension import BuildExtension as",
    )
    repo.ok("build")
    log = (repo.folder / ".gpubuild/logs/build.log").read_text().splitlines()
    wrapped = [line for line in log if line.startswith("wrapped")]
    assert wrapped == ["wrapped csrc/module.c True", "wrapped csrc/more.c True"]


def test_a_project_may_try_again_after_a_librarys_refusal(plain, tmp_path):
    customise(plain, RETRIES_ALL)
    (tmp_path / "cc").write_text(textwrap.dedent(SLOW_WHEN_PORTABLE))
    (tmp_path / "cc").chmod(0o755)
    plain.write("../library.h", "#ifndef PORTABLE\n#error not for this CPU\n#endif\n")
    plain.write("csrc/more.c", '#include "../../library.h"\n')
    variables = {"CC": tmp_path / "cc", "TORCH_NO_COMPILER_WRAPPER": 1, "GPUBUILD_BUILD_JOBS": 1}
    assert plain.prints(VALUE, **variables) == "1"


def test_what_a_command_makes_of_a_library_follows_an_edit(plain):
    customise(plain, COPIES_THE_LIBRARY)
    plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 2\n")
    plain.ok("build")
    [library] = plain.folder.glob("demo/_C.*.so")
    assert (plain.folder / "demo/copy.bin").read_bytes() == library.read_bytes()


def test_an_old_file_in_the_place_of_a_result_is_neither_used_nor_lost(plain):
    customise(plain, WRITES_A_TABLE)
    plain.write("demo/table.py", "SIZE = 0\n")
    assert "demo/table.py" in plain.fails("build")
    assert (plain.folder / "demo/table.py").read_text() == "SIZE = 0\n"
    (plain.folder / "demo/table.py").unlink()
    assert plain.prints("import demo.table; print(demo.table.SIZE)") == "1"


def test_what_the_user_wrote_over_a_result_is_not_lost(plain):
    customise(plain, WRITES_A_TABLE)
    plain.ok("build")
    plain.write("scale.txt", "2\n")
    plain.ok("build")
    assert not list(plain.folder.glob("demo/*~"))
    plain.write("demo/table.py", "SIZE = 'by hand'\n")
    assert "demo/table.py~" in plain.ok("build")
    assert (plain.folder / "demo/table.py").read_text() == "SIZE = 2\n"
    assert (plain.folder / "demo/table.py~").read_text() == "SIZE = 'by hand'\n"
