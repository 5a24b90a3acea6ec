import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.building.backends.modules import dotted_names
from gpubuild.building.sources.project import read_project


def project_of(folder, *names):
    for name in ("setup.py", *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return read_project(folder)


def test_envs_and_build_folders_are_not_the_projects_files(tmp_path):
    others = ("venv/pyvenv.cfg", "venv/a.cu", ".git/a", "build/a.cu", "rust/target/CACHEDIR.TAG")
    project = project_of(tmp_path, "src/build/a.cu", ".cargo/config.toml", *others)
    assert project.files == (".cargo/config.toml", "setup.py", "src/build/a.cu")


def test_cuda_files_of_tests_and_vendors_do_not_make_a_cuda_project(tmp_path):
    project = project_of(tmp_path, "tests/a.cu", "third_party/cub/b.cu")
    assert (project.has_cuda_files, project.own_cuda_files) == (True, [])
    assert project_of(tmp_path, "latest/c.cu").own_cuda_files == ["latest/c.cu"]


def test_a_folder_with_no_project(tmp_path):
    with pytest.raises(GpubuildError, match="`project` setting"):
        read_project(tmp_path)


def test_libraries_are_named_after_the_nearest_home():
    homes = {"pkg": "python/src", "top": "top", "pkg.far": "elsewhere"}
    files = ["python/src/ops/_C.abi3.so", "top.so", "elsewhere/lib.so", "tools/other.so"]
    assert list(dotted_names(files, homes).values()) == ["pkg.ops._C", "top", "pkg.far.lib"]


@pytest.mark.parametrize("text", ["project = 1", "[project]\ndependencies = 'numpy'"])
def test_a_table_of_the_wrong_shape_is_named(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(GpubuildError, match=r"`project(.dependencies)?` in .* cannot be"):
        read_project(tmp_path)
