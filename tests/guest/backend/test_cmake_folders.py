import pytest

from gpubuild.guest.backend.cmake_folders import build_folder


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("cmake ../source -DA=1", "."),
        ("/usr/bin/cmake -S . -B out", "out"),
        ("cmake -G Ninja -Bout/x .", "out/x"),
        ("cmake -DA=1 configured", "configured"),
        ("cmake --build out -j 2", "out"),
        ("cmake --version", None),
        ("cmake -E make_directory out", None),
        ("cmake -DA=1 -P script.cmake", None),
        ("cmake --install out", None),
        ("cmake --build --preset release", None),
        ("make -B out", None),
    ],
)
def test_the_folder_that_a_command_works_in(tmp_path, command, folder):
    (tmp_path / "configured").mkdir()
    (tmp_path / "configured/CMakeCache.txt").touch()
    assert build_folder(command.split(), str(tmp_path)) == (folder and tmp_path / folder)
