import os
import sys

import psutil
import pytest

from gpubuild.base.cache import cached_folder
from gpubuild.machine import process, process_table, reaper


def is_alive(pid):
    try:
        psutil.Process(pid).wait(timeout=10)
    except psutil.NoSuchProcess:
        return False
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_what_a_command_leaves_running_ends_with_it():
    code = (
        "import os, subprocess; "
        "print(subprocess.Popen(['sleep', '600'], preexec_fn=os.setpgrp).pid)"
    )
    assert not is_alive(int(process.capture([sys.executable, "-c", code]).stdout))


def test_a_command_that_hangs_is_named_and_ended():
    with pytest.raises(process.CommandTimeout, match="sleep 600"):
        process.capture(["sleep", "600"], timeout=0.05)


def test_logged_output_reaches_the_log_and_the_listener_whatever_it_holds(tmp_path):
    heard = []
    script = r"printf '\033[31mred\033[0m\n\377\n' >&2; printf last; exit 3"
    finished = process.logged(["sh", "-c", script], tmp_path / "log", on_line=heard.append)
    assert heard == ["red", "\ufffd"]
    assert (finished.status, finished.stdout.splitlines()[-1]) == (3, "last")
    assert (tmp_path / "log").read_bytes().endswith(b"\xff\nlast")


def test_a_cached_folder_that_was_left_half_made_is_made_again(tmp_path):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder(tmp_path, "kind", "key", fail)
    folder = cached_folder(tmp_path, "kind", "key", lambda folder: (folder / "whole").touch())
    assert cached_folder(tmp_path, "kind", "key", fail) == folder
    assert [name for name in os.listdir(folder) if name[0] != "."] == ["whole"]


def test_a_command_that_outlasts_a_kill_does_not_hold_up_its_timeout(monkeypatch, capsys):
    spared = []
    monkeypatch.setattr(process, "_KILL_SECONDS", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(reaper, "end", spared.append)
        with pytest.raises(process.CommandTimeout):
            process.capture(["sleep", "20"], timeout=0.05)
    assert process_table.is_alive(*spared)
    reaper.end(*spared)
    assert f"process {spared[0]} outlasts a kill" in capsys.readouterr().err


def test_a_plain_command_does_not_import_psutil():
    code = "import sys; from gpubuild.machine import process; process.capture(['true']); "
    finished = process.capture([sys.executable, "-c", code + "print('psutil' in sys.modules)"])
    assert finished.stdout == "False\n"
