import subprocess
import sys

import pytest

from support.containers import IMAGE, LIMITS, Podman
from support.repos import Repo

KILLED_RUN = """
import os, pathlib, sys
from gpubuild.remote import ledger
from gpubuild.remote.containers.removal import remove_container

details = {"engine": "podman", "name": sys.argv[2]}
with ledger.recorded(pathlib.Path(sys.argv[1]), "container", details, remove_container, os.environ):
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def podman(tmp_path_factory, missing_tool):
    engine = Podman(tmp_path_factory.mktemp("p"), missing_tool)
    yield engine
    engine.remove_all()


def test_clean_removes_the_containers_of_killed_runs_and_no_other(podman, tmp_path):
    cache = tmp_path / "cache"
    repo = Repo(tmp_path / "repo", "plain", GPUBUILD_CACHE_DIR=cache, **podman.variables)
    for name in ("left", "other"):
        podman("run", "-d", "--init", f"--name={name}", *LIMITS, IMAGE, "/busybox", "sleep", "99")
    for name in ("left", "never-started"):
        subprocess.run([sys.executable, "-c", KILLED_RUN, cache, name], env=repo.environ)

    said = repo.ok("clean")

    assert "ending left" in said
    assert "ending never-started" in said
    assert podman.containers() == ["other"]
    assert "ending" not in repo.ok("clean")
