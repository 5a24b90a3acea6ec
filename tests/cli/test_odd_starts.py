"""The command, started in ways that a script or a tired user starts it."""

import subprocess

from support.repos import TOOLS


def shell(repo, line):
    command = ["sh", "-c", line, TOOLS / "gpubuild"]
    return subprocess.run(
        command, cwd=repo.folder, env=repo.environ, capture_output=True, text=True
    )


def test_in_a_folder_that_was_deleted(plain):
    result = shell(plain, 'mkdir gone && cd gone && rmdir ../gone && "$0" build')
    assert result.returncode == 1
    assert "error: the current folder was deleted" in result.stderr


def test_with_its_streams_closed(plain):
    assert shell(plain, '"$0" build test <&- >&- 2>&-').returncode == 0
    assert {outcome for outcome, _ in plain.junit().values()} == {"passed"}
