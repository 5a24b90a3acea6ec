"""A project in a subfolder, whose build reads the rest of its repository."""

import shutil
import subprocess

import pytest

from support.paths import PROJECTS
from support.repos import Repo

pytestmark = pytest.mark.slow

VALUE = "import demo._C; print(demo._C.value())"


@pytest.fixture
def in_subfolder(tmp_path, stub_host):
    """gpubuild runs in the subfolder, so all else lies outside its worktree."""

    def make(project="plain", backend=None, git=True):
        folder = tmp_path / "my repo" / "python"
        repo = Repo(folder, project, stub_host.python, GPUBUILD_CACHE_DIR=tmp_path / "cache")
        if backend:
            (folder / "setup.py").unlink()
            shutil.copytree(PROJECTS / "backends" / backend, folder, dirs_exist_ok=True)
        if backend == "meson":  # Or it uses sccache, and races other tests to start its server.
            repo.environ["CC"] = "cc"
        for command in ("init", "add .") if git else ():
            subprocess.run(["git", *command.split()], cwd=folder.parent, check=True)
        return repo

    return make


def test_another_checkout_does_not_get_a_build_of_this_ones_files(in_subfolder, tmp_path):
    repo = in_subfolder()
    repo.write("csrc/value.h", "#include <shared.h>\n")
    repo.write("../common/shared.h", "#define VALUE 2\n")
    assert repo.prints(VALUE) == "2"
    copy = shutil.copytree(repo.folder.parent, tmp_path / "copy", symlinks=True)
    (copy / "common/shared.h").write_text("#define VALUE 3\n")
    assert repo.prints(VALUE, cwd=copy / "python") == "3"
    assert "taken from the cache" in repo.ok("clean", "build")


def test_a_module_that_setup_py_imports_from_above_counts(in_subfolder):
    repo = in_subfolder()
    imports = "import os, sys\nsys.path.append('..')\nimport options"
    repo.replace("setup.py", "import os", imports)
    repo.replace("setup.py", "file.read().strip()", "options.SCALE")
    repo.write("../options.py", "SCALE = '2'")
    assert repo.prints(VALUE) == "2"
    repo.write("../options.py", "import os\nSCALE = os.environ.get('FAR', '30')")
    assert repo.prints(VALUE) == "30"
    assert repo.prints(VALUE, FAR=4) == "4"


@pytest.mark.parametrize(
    ("backend", "file"),
    [
        ("cmake", "CMakeLists.txt"),
        pytest.param("meson", "csrc/meson.build", marks=pytest.mark.exhaustive),
        ("unknown", "backend.py"),
    ],
)
@pytest.mark.parametrize(
    "git",
    [True, pytest.param(False, marks=pytest.mark.exhaustive)],
    ids=["run inside", "run above"],
)
def test_a_file_that_a_backend_reads_above_the_project_counts(in_subfolder, backend, file, git):
    repo = in_subfolder(backend=backend, git=git)
    where = {} if git else {"cwd": repo.folder.parent, "GPUBUILD_PROJECT": "python"}
    repo.replace(file, "scale.txt", "../scale.txt")
    for value in ("2", "3"):
        repo.write("../scale.txt", value)
        assert repo.prints(VALUE, **where) == value
    assert "up to date" in repo.ok("build", **where)


def test_cmake_files_and_static_libraries_count_wherever_they_are(in_subfolder):
    def archive(value):
        repo.write("../lib/k.c", f"int k(void) {{ return {value}; }}")
        script = "cc -c k.c && ar rcs libk.a k.o"
        subprocess.run(["sh", "-c", script], cwd=repo.folder.parent / "lib", check=True)

    repo = in_subfolder(backend="cmake", git=False)
    repo.replace("CMakeLists.txt", "file(STRINGS scale.txt SCALE)", "include(../scale.cmake)")
    repo.append(
        "CMakeLists.txt", "target_link_libraries(_C PRIVATE ${CMAKE_SOURCE_DIR}/../lib/libk.a)"
    )
    repo.write("csrc/value.h", "int k(void);\n#define VALUE k()\n")
    repo.write("../scale.cmake", "set(SCALE 1)")
    archive(2)
    assert repo.prints(VALUE) == "2"
    repo.write("../scale.cmake", "set(SCALE 10)")
    assert repo.prints(VALUE) == "20"
    archive(3)
    assert repo.prints(VALUE) == "30"


def test_a_package_that_is_copied_from_above_the_project_follows_edits(in_subfolder):
    repo = in_subfolder(backend="cmake")
    (repo.folder / "demo").rename(repo.folder.parent / "demo")
    repo.append("pyproject.toml", "[tool.scikit-build]\nwheel.packages = ['../demo']\n")
    assert repo.prints(VALUE) == "1"
    repo.write("../demo/__init__.py", "ORIGIN = 'edited'\n")
    assert repo.prints("import demo; print(demo.ORIGIN)") == "edited"
    repo.write("../demo/added.py", "")
    repo.prints("import demo.added")


def test_the_manifest_of_a_crate_outside_the_project_counts(in_subfolder, cargo):
    repo = in_subfolder("maturin", git=False)
    manifest = '[package]\nname = "far"\nversion = "1.0.0"\n[features]\nbig = []\n'
    repo.write("../far/Cargo.toml", manifest)
    repo.write(
        "../far/src/lib.rs", 'pub const N: i32 = if cfg!(feature = "big") { 20 } else { 2 };'
    )
    repo.append("Cargo.toml", '[dependencies]\nfar = { path = "../far" }\n')
    repo.replace("src/lib.rs", "1\n", "far::N\n")
    value = "import oxide; print(oxide.value())"
    assert repo.prints(value) == "2"
    repo.append("../far/Cargo.toml", 'default = ["big"]\n')
    assert repo.prints(value) == "20"
