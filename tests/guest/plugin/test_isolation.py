"""Each worker's caches and port, under plain pytest and where nothing POSIX-only exists."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.guest.plugin import ports
from gpubuild.guest.plugin.isolation import Isolator
from support.repos import plain_environ

INDUCTOR, TRITON, CUDA = "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"
EXTENSIONS, PORT = "TORCH_EXTENSIONS_DIR", "MASTER_PORT"
FOLDERS = (INDUCTOR, TRITON, CUDA, EXTENSIONS)

# As a plugin it is loaded after pytest itself, which would not start on Linux without them.
NOT_POSIX = """
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios"]))
for name in ("getuid", "geteuid", "fork", "killpg", "setsid", "uname", "sched_getaffinity"):
    delattr(os, name)
"""

CONFTEST = f"""
import json, os
if worker := os.getenv("PYTEST_XDIST_WORKER", "" if os.getenv("PARALLEL") else "serial"):
    with open(f"seen/{{worker}}", "w") as file:
        json.dump({{name: os.getenv(name) for name in {(*FOLDERS, PORT)}}}, file)
os.environ.setdefault("{INDUCTOR}", os.path.abspath("written back by torch"))
"""

PASSES = "def test_it(): pass"
CRASHES = "import os\ndef test_crash(): os._exit(1)\n" + PASSES
WAITS = """
import socket, os
def test_it():
    socket.create_connection(("127.0.0.1", int(os.environ["MEETING"]))).recv(1)
"""


@pytest.fixture
def start(tmp_path):
    def start(name, test, *arguments, **variables):
        folder = tmp_path / name
        (folder / "seen").mkdir(parents=True)
        for file, text in {"conftest": CONFTEST, "test_it": test, "not_posix": NOT_POSIX}.items():
            (folder / f"{file}.py").write_text(text)
        environ = {k: v for k, v in plain_environ().items() if k not in (*FOLDERS, "TRITON_HOME")}
        environ |= {"TMPDIR": str(tmp_path), "PARALLEL": "1" * ("-n0" not in arguments)}
        environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Others' plugins go by sys.platform.
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "xdist",
            *arguments,
            "-p",
            "gpubuild.plugin",
        ]
        command.append("--basetemp=temporary")  # Or pytest itself would call getuid.
        return subprocess.Popen(command, cwd=folder, env=environ | variables)

    return start


def seen_in(folder):
    return [json.loads(file.read_text()) for file in sorted((folder / "seen").iterdir())]


def first_guest(meeting, run):
    while run.poll() is None:
        with suppress(TimeoutError):
            return meeting.accept()[0]
    pytest.fail("the run ended before its test began")


def folders_of(worker):
    return [worker[name] for name in FOLDERS]


@pytest.fixture(params=["fcntl", "no fcntl"])
def isolator(request, tmp_path, monkeypatch):
    if request.param == "no fcntl":
        monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    made = []

    def isolator(base=tmp_path / "base", **environ):
        made.append(Isolator({name: str(value) for name, value in environ.items()}, base))
        return made[-1]

    yield isolator
    for one in made:
        one.pytest_unconfigure()


@pytest.mark.parametrize("platform", [(), ("-p", "not_posix")], ids=["posix", "not posix"])
def test_concurrent_runs_share_nothing_and_the_next_finds_the_same_folders(
    start, tmp_path, platform
):
    with socket.create_server(("127.0.0.1", 0)) as meeting:
        meeting.settimeout(0.1)
        port, runs, guests = str(meeting.getsockname()[1]), [], []
        for name in ("first", "second"):
            runs.append(start(name, WAITS, "-n2", *platform, MEETING=port))
            guests.append(first_guest(meeting, runs[-1]))
        for guest in guests:
            guest.close()
    assert [run.wait() for run in runs] == [0, 0]
    workers = seen_in(tmp_path / "first") + seen_in(tmp_path / "second")
    values = {value for worker in workers for value in worker.values()}
    assert len(values) == 4 * 5
    assert not any("written back" in value for value in values)

    assert start("next", PASSES, "-n1", *platform).wait() == 0
    assert folders_of(*seen_in(tmp_path / "next")) == folders_of(workers[0])


def test_a_replacement_inherits_from_the_dead_worker(start, tmp_path):
    assert start("run", CRASHES, "-n1").wait() == 1
    dead, replacement = seen_in(tmp_path / "run")
    assert dead == replacement
    assert all(dead.values())


def test_a_serial_run_changes_nothing(start, tmp_path):
    assert start("run", PASSES, "-n0", MASTER_PORT="1234").wait() == 0
    assert seen_in(tmp_path / "run") == [dict.fromkeys(FOLDERS) | {PORT: "1234"}]


def test_the_plugin_imports_without_posix():
    modules = ("plugin", "guest.plugin.isolation", "guest.sharing.leases", "testing")
    everything = "\n".join(f"import gpubuild.{module}" for module in modules)
    subprocess.run([sys.executable, "-c", f"import pytest\n{NOT_POSIX}{everything}"], check=True)


def test_a_session_keeps_its_caches_in_its_folder_and_shares_the_extensions(isolator, tmp_path):
    variables = isolator().variables_for_one_worker()
    assert variables.keys() == {INDUCTOR, TRITON, CUDA, PORT}
    assert variables[TRITON] == str(tmp_path / "base/triton/worker-0")


def test_folders_lie_under_the_roots_that_the_user_set(isolator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = isolator(**{INDUCTOR: "mine", CUDA: ""}).variables_for_one_worker()
    assert variables[INDUCTOR] == str(tmp_path / "mine/worker-0")
    assert variables[TRITON] == str(tmp_path / "mine/triton/worker-0")
    assert variables[CUDA] == str(tmp_path / "base/cuda/worker-0")
    elsewhere = isolator(tmp_path / "other", **{INDUCTOR: "mine", "TRITON_HOME": "home"})
    variables = elsewhere.variables_for_one_worker()
    assert variables[INDUCTOR] == str(tmp_path / "mine/worker-1")
    assert variables[TRITON] == str(tmp_path / "home/.triton/cache/worker-0")


def test_a_folder_is_held_until_the_end_even_if_a_test_purges_it(isolator):
    holder = isolator()
    folder = holder.variables_for_one_worker()[INDUCTOR]
    os.rmdir(folder)
    assert isolator().variables_for_one_worker()[INDUCTOR] != folder
    holder.pytest_unconfigure()
    assert isolator().variables_for_one_worker()[INDUCTOR] == folder


def test_only_local_workers_are_changed_and_their_own_variables_win(isolator):
    from execnet import XSpec

    specs = [XSpec(text) for text in (f"popen//env:{PORT}=7", "popen//via=far", "ssh=far")]
    isolator().pytest_xdist_setupnodes(specs)
    assert [len(spec.env) for spec in specs] == [4, 0, 0]
    assert specs[0].env[PORT] == "7"


def test_an_unusable_root_costs_only_the_warm_cache(isolator, tmp_path, capsys):
    (tmp_path / "file").touch()
    run = isolator(**{CUDA: tmp_path / "file"})
    folders = {Path(run.variables_for_one_worker()[CUDA]) for _ in range(2)}
    assert [folder.is_dir() for folder in folders] == [True, True]
    assert capsys.readouterr().err.count(f"{CUDA} is a temporary folder") == 1
    run.pytest_unconfigure()
    assert not any(folder.exists() for folder in folders)


def test_a_temporary_folder_that_others_can_write_to_is_not_used(isolator, tmp_path, capsys):
    exposed = tmp_path / f"gpubuild-workers-{os.getuid()}"
    exposed.mkdir()
    exposed.chmod(0o777)
    assert EXTENSIONS in isolator(None).variables_for_one_worker()
    assert "only you can write to" in capsys.readouterr().err
    assert not any(exposed.iterdir())


@pytest.mark.parametrize(
    "ephemeral", [range(32768, 61000), range(10000, 65536), range(1024, 30000)]
)
def test_a_port_is_free_not_ephemeral_and_given_only_once(tmp_path, monkeypatch, ephemeral):
    monkeypatch.setattr(ports, "EPHEMERAL_RANGE_FILE", tmp_path / "range")
    ports.EPHEMERAL_RANGE_FILE.write_text(f"{ephemeral[0]}\t{ephemeral[-1]}\n")
    port, claim = ports.claim_port()
    assert port not in ephemeral
    monkeypatch.setattr(ports, "_ports_never_handed_out", lambda: range(port, port + 1))
    socket.create_server(("127.0.0.1", port)).close()
    with claim, pytest.raises(GpubuildError, match="no free port"):
        ports.claim_port()


def test_a_port_in_use_is_not_given_out(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        monkeypatch.setattr(ports, "_ports_never_handed_out", lambda: range(port, port + 1))
        with pytest.raises(GpubuildError, match="no free port"):
            ports.claim_port()
