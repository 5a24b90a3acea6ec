"""Work that is skipped, and that the result is right all the same. Times are in benchmarks/."""

import json
import shutil

import pytest

from support.repos import path_without
from support.stubs import StubHost, make_wheel

VALUE = "from demo import _C; print(_C.value())"


def second_worktree(repo, folder):
    return shutil.copytree(repo.folder, folder, ignore=shutil.ignore_patterns(".gpubuild", "*.so"))


def test_an_edit_compiles_only_what_it_affects_and_does_not_run_setup_py(plain):
    plain.write("csrc/other.c", "int other(void) { return 0; }")
    assert "2 compiled" in plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 2\n")
    said = plain.ok("build")
    assert "csrc/value.h changed: compiling what that affects" in said
    assert "s  csrc/module.c\n" in said
    assert "1 compiled" in said
    assert plain.prints(VALUE) == "2"
    plain.append("setup.py", "# A comment.\n")
    assert "0 compiled" in plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 3\n")
    assert "running the project's build" in plain.ok("build", GPUBUILD_BUILD_SHORTCUTS="false")


def test_a_header_that_an_edit_brings_in_counts_from_then_on(plain):
    plain.write("../common/far.def", "#define VALUE 2\n")
    plain.ok("build")
    plain.write("csrc/value.h", "#include <far.def>\n")
    assert plain.prints(VALUE) == "2"
    plain.write("../common/far.def", "#define VALUE 3\n")
    assert plain.prints(VALUE) == "3"


def test_a_library_that_setup_py_alters_after_linking_is_not_linked_without_it(plain):
    plain.replace(
        "setup.py",
        "setup(",
        """from setuptools.command.build_ext import build_ext
class Marking(build_ext):
    def build_extension(self, extension):
        super().build_extension(extension)
        with open(self.get_ext_fullpath(extension.name), "ab") as library:
            library.write(b"marked")
setup(cmdclass={"build_ext": Marking}, """,
    )
    plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 2\n")
    assert plain.prints(VALUE) == "2"
    assert next(plain.folder.glob("demo/*.so")).read_bytes().endswith(b"marked")


def test_a_revert_and_a_switch_back_to_a_host_come_from_the_cache(plain, tmp_path):
    plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 2\n")
    plain.ok("build")
    plain.write("csrc/value.h", "#define VALUE 1\n")
    said = plain.ok("build")
    assert "taken from the cache" in said
    assert "the same loaded before" in said
    other = StubHost(tmp_path / "other", torch="2.10.0")
    assert "1 compiled" in plain.ok("build", GPUBUILD_HOST=other.python, DEMO_OFFSET=1)
    assert "taken from the cache" in plain.ok("build")
    assert plain.prints(VALUE) == "1"


def test_a_new_worktree_compiles_and_downloads_nothing(plain, wheels, tmp_path):
    code = "def main(): import sys; print(sys.prefix)"
    wheel = make_wheel(wheels, "tool", "1.0", code=code, scripts="tool = tool:main")
    plain.write("requirements.txt", "tool")
    plain.write("csrc/named.c", "const char* file(void) { return __FILE__; }")
    plain.append("setup.py", "open('demo/version.py', 'w').write('NUMBER = 7')\n")
    second = second_worktree(plain, tmp_path / "second")
    plain.ok("build")
    wheel.unlink()
    shutil.rmtree(plain.folder)
    assert "taken from the cache" in plain.ok("build", cwd=second)
    code = "from demo import _C, version; print(_C.__file__, version.NUMBER)"
    assert plain.prints(code, cwd=second) == f"{next(second.glob('demo/*.so'))} 7"
    assert plain.run("run", "--", "tool", cwd=second).stdout.startswith(str(second))
    commands = json.loads((second / ".gpubuild/compile_commands.json").read_text())
    assert {entry["file"] for entry in commands} == set(map(str, second.glob("csrc/*.c")))


def test_a_build_that_holds_its_worktrees_path_is_not_shared(plain, tmp_path):
    plain.write("csrc/value.h", "#define VALUE strlen(HERE)\n")
    plain.replace("setup.py", "macros = [", "macros = [('HERE', f'\"{os.getcwd()}\"'), ")
    for folder in (second_worktree(plain, tmp_path / name) for name in ("a", "longer")):
        assert plain.prints(VALUE, cwd=folder) == str(len(str(folder)))


def test_the_cache_overwrites_no_file_of_the_users(plain, tmp_path):
    generate = "if os.path.getsize('demo/notes.txt') == 0: open('demo/notes.txt', 'w').write('new')"
    plain.append("setup.py", f"{generate}\n")
    plain.write("demo/notes.txt", "")
    second = second_worktree(plain, tmp_path / "second")
    (second / "demo/notes.txt").write_text("mine")
    plain.ok("build")
    plain.ok("build", cwd=second)
    assert (second / "demo/notes.txt").read_text() == "mine"


def test_a_package_that_is_broken_in_a_new_worktree_is_verified_again(plain, tmp_path):
    plain.ok("build")
    second = second_worktree(plain, tmp_path / "second")
    (second / "demo/__init__.py").write_text("import undeclared")
    assert "No module named 'undeclared'" in plain.fails("build", cwd=second)


def test_a_damaged_cache_entry_is_built_again(plain, tmp_path):
    plain.ok("build", "clean")
    for file in tmp_path.glob("cache/store-*/build-*/[0-9]*"):
        file.write_bytes(file.read_bytes()[:-1])
    assert "1 compiled" in plain.ok("build")
    assert "taken from the cache" in plain.ok("clean", "build")


def test_a_full_disk_fails_clearly_and_the_next_run_is_right(plain):
    plain.ok("build")
    for number, blocks in enumerate((0, 8, 40), start=2):
        plain.write("csrc/value.h", f"#define VALUE {number}\n")
        # Like a full disk, this limit makes writes fail part of the way through.
        result = plain.run("build", file_size_limit=blocks * 512)
        assert (result.returncode, "Traceback" in result.stderr) == (1, False)
        assert plain.prints(VALUE) == str(number)


@pytest.mark.parametrize("name", ["it's #1 (a&b)", '100% "sure"; 名前', "-dash=a,b"])
def test_folder_names_that_people_use(plain, tmp_path, name):
    folder = second_worktree(plain, tmp_path / name)
    assert plain.prints(VALUE, cwd=folder) == "1"
    (folder / "csrc/value.h").write_text("#define VALUE 2\n")
    assert plain.prints(VALUE, cwd=folder) == "2"
    moved = folder.rename(tmp_path / "moved")
    (moved / "csrc/value.h").write_text("#define VALUE 3\n")
    assert plain.prints(VALUE, cwd=moved) == "3"


def test_objects_come_from_ccache_in_another_worktree(plain, tmp_path, ccache):
    plain.environ |= {"CCACHE_DIR": str(tmp_path / "ccache")}
    plain.write("csrc/other.c", "int other(void) { return 0; }")
    second = second_worktree(plain, tmp_path / "second")
    (second / "csrc/value.h").write_text("#define VALUE 2\n")
    plain.ok("build")
    said = plain.ok("build", cwd=second)
    assert "csrc/other.c (from ccache)" in said
    assert "csrc/module.c\n" in said
    assert plain.prints(VALUE, cwd=second) == "2"


def test_no_compiler_cache_is_needed(plain, tmp_path):
    plain.environ["PATH"] = path_without(tmp_path / "bin", "ccache", "sccache")
    plain.ok("build")
    assert "taken from the cache" in plain.ok("clean", "build")
