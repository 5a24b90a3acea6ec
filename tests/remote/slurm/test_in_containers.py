"""Slurm jobs that enter `container.image`."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from support.containers import Podman, wait_until
from support.repos import TOOLS, Repo
from support.stubs import StubHost

WAITING = """
import os, time

def test_waits():
    with open("job.new", "w") as file:
        file.write(os.environ["SLURM_JOB_ID"])
    os.rename("job.new", "job")
    time.sleep(120)
"""


@pytest.fixture
def podman(tmp_path_factory, missing_tool):
    engine = Podman(tmp_path_factory.mktemp("p"), missing_tool)
    yield engine
    engine.remove_all()


@pytest.mark.exhaustive
def test_a_job_that_is_killed_whole_leaves_no_container(cluster, podman, tmp_path):
    variables = podman.python_image(StubHost(tmp_path / "host").python) | cluster.environ
    own = {"GPUBUILD_LAUNCHER": "slurm", "GPUBUILD_GPU": "mock"}
    repo = Repo(tmp_path / "repo", "pure", GPUBUILD_CACHE_DIR=tmp_path / "c", **own, **variables)
    repo.write("test_it.py", WAITING)
    command = [*cluster.prefix, TOOLS / "gpubuild", "test", "--", "-n0", "-k", "waits"]
    with subprocess.Popen(
        command, cwd=repo.folder, env=repo.environ, stderr=subprocess.PIPE, text=True
    ) as child:
        job = repo.folder / "job"
        wait_until(lambda: job.exists() or child.poll() is not None)
        [container] = podman.containers()
        # It would remove the container, but it dies too where it is in the job's cgroup.
        monitor = int(podman("inspect", "--format={{.State.ConmonPid}}", container))
        pids = [monitor, *cluster.pids_of(job.read_text())]
        # All are stopped first, so that none can clean up after another.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        said = child.communicate(timeout=300)[1]

    assert child.returncode == 1
    assert "shard 1 failed (killed by signal 9" in said
    assert podman.containers() == []
