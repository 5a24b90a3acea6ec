"""Each of these fails when pytest-xdist moves something private that gpubuild uses."""

import subprocess
import sys

from gpubuild.guest.plugin.internals import xdist_internals
from support.repos import plain_environ

CONFTEST = """
from gpubuild.guest.plugin.internals.xdist_internals import *

def note(*words):
    with open("notes", "a") as file:
        print(*words, file=file)

def pytest_xdist_setupnodes(config):
    wrap_worker_starts(config, lambda start: note("starting") or start())

def pytest_sessionstart(session):
    note("controller" * is_controller(session.config) + "worker" * is_worker(session.config))

def pytest_testnodedown(node, error):
    if error:
        note("status", exit_of(node)[1])
        stop_run(node.config, "that is enough")
"""


def test_workers_are_started_told_apart_seen_to_die_and_stopped(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_it.py").write_text("import os\ndef test_it(): os._exit(7)")
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "--rootdir=.", "-n1", "--max-worker-restart=0"],
        cwd=tmp_path,
        env=plain_environ(),
        capture_output=True,
        text=True,
    )
    notes = sorted((tmp_path / "notes").read_text().splitlines())
    assert notes == ["controller", "starting", "status 7", "worker"]
    assert "Interrupted: that is enough" in finished.stdout


def test_a_difference_between_collections_is_explained():
    assert xdist_internals.collection_difference(["a"], ["a"], "gw0", "gw1") is None
    assert "+b" in xdist_internals.collection_difference(["a"], ["a", "b"], "gw0", "gw1")
