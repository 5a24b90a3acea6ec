"""`launcher = "slurm"` on a real two-node Slurm."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import pytest

from support.repos import TOOLS, Repo
from support.slurm_cluster import SHORT_PARTITION
from support.stubs import StubHost

NOTING = """
import os, pathlib, time, pytest

def note(name):
    with open("ran", "a") as file:
        job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(Empty(os.environ))
        file.write(f"{name} {job} {os.environ['SLURMD_NODENAME']}\\n")

class Empty(dict):
    def __missing__(self, name): return ""

def wait_for(condition):
    deadline = time.time() + 120
    while not condition() and time.time() < deadline:
        time.sleep(0.05)

def jobs_seen():
    return {line.split()[1] for line in open("ran")}
"""
SHARED_BY_TWO = f"""{NOTING}
@pytest.mark.parametrize("n", range(12))
def test_it(n):
    note(n)
    wait_for(lambda: len(jobs_seen()) > 1)
"""
ONE_WAITS = f"""{NOTING}
def test_before(): note("before")
def test_waits():
    note("waits")
    wait_for(lambda: len(jobs_seen()) > 1)
def test_z_after(): note("after")
"""
# Two shards cut these into batches of two, and stop in the middle of their first.
IN_PAIRS = f"""{NOTING}
@pytest.mark.parametrize("n", range(10, 90))
def test_it(n):
    note(n)
    if n in (11, 13):
        wait_for(lambda: len(jobs_seen()) > 2)
        assert len(jobs_seen()) > 2
"""
KILLS_ITS_STEP = f"""{NOTING}
import psutil

def has_run(n): return any(line.split()[0] == str(n) for line in open("ran"))

@pytest.mark.parametrize("n", range(10, 90))
def test_it(n):
    note(n)
    if n == 10:
        wait_for(lambda: has_run(12))
        next(p for p in psutil.Process().parents() if "in_job" in str(p.cmdline())).kill()
        time.sleep(120)
    if n == 12:
        wait_for(lambda: has_run(11))
        assert has_run(11)
"""


class Submitted:
    def __init__(self, repo, cluster):
        self.repo, self.cluster = repo, cluster

    def tests(self, source):
        self.repo.write("tests/test_value.py", source)

    def start(self, *arguments, through=(), tool="gpubuild", **settings):
        variables = {f"GPUBUILD_{name.upper()}": str(value) for name, value in settings.items()}
        return subprocess.Popen(
            [*self.cluster.prefix, *through, TOOLS / tool, *arguments],
            cwd=self.repo.folder,
            env=self.repo.environ | self.cluster.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, child, status):
        output = child.communicate(timeout=600)[0]
        assert status in (None, child.returncode), output
        assert "Traceback" not in output, output
        until(lambda: not self.cluster.active_jobs(), seconds=10)
        return output

    def run(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def ran(self):
        file = self.repo.folder / "ran"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def job_of(self, name):
        return until(lambda: [job for ran, job, _ in self.ran() if ran == name])[0]

    def results(self):
        report = json.loads((self.repo.folder / ".gpubuild/reports/report.json").read_text())
        return {t["id"].split("::")[-1]: t for lane in report["lanes"] for t in lane["tests"]}

    def outcomes(self):
        return {name: test["outcome"] for name, test in self.results().items()}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    host, cache = StubHost(folder / "host").python, folder / "cache"
    awkward = folder / "it's 100%j"
    return Repo(awkward, "plain", host, GPUBUILD_LAUNCHER="slurm", GPUBUILD_CACHE_DIR=cache)


@pytest.fixture
def slurm(repo, cluster):
    (repo.folder / "ran").unlink(missing_ok=True)
    shutil.rmtree(repo.folder / ".gpubuild/durations", ignore_errors=True)  # They set the order.
    return Submitted(repo, cluster)


def test_shards_share_one_file_and_each_later_lane_runs_once(slurm):
    slurm.tests(SHARED_BY_TWO)
    slurm.repo.write("lone.py", f"{NOTING}\ndef test_lone(): note('lone')")
    slurm.repo.write("script.py", f"{NOTING}\nimport sys; note(sys.argv[1])")
    output = slurm.run(
        *("build", "test"),
        slurm_shards=6,
        slurm_build="job",
        test_env="TOKEN=s3cret",
        test_alone="lone.py",
        test_scripts="script.py '$(id)'",
    )
    names = [*map(str, range(12)), "lone", "$(id)"]
    assert Counter(name for name, _, _ in slurm.ran()) == Counter(names)
    assert list(slurm.outcomes().values()) == ["passed"] * len(names)
    assert len({test["shard"] for test in slurm.results().values()}) > 1
    assert output.count("building in a job") == 1
    assert "pending (Resources)" in output  # The cluster has four GPUs.
    assert "warning" not in output
    made = slurm.repo.folder / ".gpubuild"
    uploaded = [f for name in ("reports", "logs") for f in (made / name).rglob("*") if f.is_file()]
    assert not [file for file in uploaded if b"s3cret" in file.read_bytes()]


def test_a_failure_is_shown_and_fails_the_run(slurm):
    slurm.tests("def test_bad(): assert 'this' == 'that'\ndef test_left_out(): pass")
    on_github = ["env", "GITHUB_ACTIONS=true", f"GITHUB_WORKSPACE={slurm.repo.folder}"]
    output = slurm.run("test", "--", "-k", "not left", through=on_github, status=1)
    assert "assert 'this' == 'that'" in output
    assert output.count("::error file=tests/test_value.py,line=1") == 1
    assert slurm.outcomes() == {"test_bad": "failed"}


@pytest.mark.parametrize("args", [[], ["--", "-n1"]], ids=["serial", "xdist"])
def test_what_a_lost_node_was_running_is_run_again(slurm, cluster, args):
    slurm.tests(ONE_WAITS)
    child = slurm.start("test", *args)
    slurm.job_of("waits")
    node = slurm.ran()[-1][2]
    cluster.run("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
    output = slurm.finish(child, 0)
    with suppress(RuntimeError):  # It may have come back by itself.
        cluster.run("scontrol", "update", f"nodename={node}", "state=resume")
    assert "shard 1 lost its node" in output
    assert Counter(name for name, _, _ in slurm.ran()) == {"before": 1, "waits": 2, "after": 1}
    assert [test["attempts"] for test in slurm.results().values()] == [1, 2, 1]


@pytest.mark.exhaustive
def test_a_job_that_reaches_its_time_limit_is_told_as_such(slurm, cluster):
    slurm.tests(ONE_WAITS)
    child = slurm.start("test", slurm_requeues=0)
    cluster.run("scontrol", "update", f"jobid={slurm.job_of('waits')}", "endtime=now")
    output = slurm.finish(child, 1)
    assert "shard 1 reached its time limit" in output
    assert "raise slurm.time" in output
    assert list(slurm.outcomes().values()) == ["passed", "not_run", "not_run"]


def test_an_edit_between_two_sessions_is_built(slurm):
    slurm.tests("import demo\ndef test_it(): assert demo.EDITED")
    slurm.repo.write(
        "noxfile.py",
        """
        import gpubuild, nox
        gpubuild.register()
        @nox.session(venv_backend="none")
        def edit(session): open("demo/__init__.py", "a").write("EDITED = True")
        """,
    )
    output = slurm.run("-s", "build", "edit", "test", tool="nox", slurm_build="job")
    assert output.count("building in a job") == 2


def test_a_killed_job_fails_the_test_that_it_was_running_and_the_rest_are_requeued(slurm, cluster):
    slurm.tests(ONE_WAITS)
    child = slurm.start("test")
    for pid in sorted(cluster.pids_of(slurm.job_of("waits"))):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert "shard 1 failed (killed by signal 9" in slurm.finish(child, 1)
    assert list(slurm.outcomes().values()) == ["passed", "error", "passed"]


@pytest.mark.parametrize(
    "death", ["cancelled", pytest.param("killed", marks=pytest.mark.exhaustive)]
)
def test_a_shard_that_dies_is_replaced_while_the_other_is_still_at_work(slurm, cluster, death):
    slurm.tests(IN_PAIRS)
    child = slurm.start("test", slurm_shards=2)
    until(lambda: len(slurm.ran()) == 4)
    cut_off, job, _ = slurm.ran()[-1]
    if death == "cancelled":
        cluster.run("scancel", job)
    for pid in sorted(cluster.pids_of(job)) if death == "killed" else ():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert "shard 3 takes its place" in slurm.finish(child, int(death == "killed"))
    again = [cut_off] * (death == "cancelled")
    assert sorted(name for name, _, _ in slurm.ran()) == sorted([*map(str, range(10, 90)), *again])
    assert Counter(slurm.outcomes().values())["passed"] == 80 - (death == "killed")


@pytest.mark.exhaustive
def test_a_step_that_dies_is_replaced_on_its_node(slurm):
    slurm.tests(KILLS_ITS_STEP)
    output = slurm.run("test", through=["salloc", "--nodes=2", "--gres=gpu:1"], status=1)
    assert "shard 3 takes its place" in output
    assert Counter(slurm.outcomes().values()) == {"passed": 79, "error": 1}
    nodes = {name: node for name, *_, node in slurm.ran()}
    assert nodes["10"] == nodes["11"] != nodes["12"]


def test_cancelling_every_job_ends_the_run(slurm, cluster):
    slurm.tests(ONE_WAITS)
    child = slurm.start("test")
    cluster.run("scancel", slurm.job_of("waits"))
    assert "not requeued: every job was cancelled" in slurm.finish(child, 1)
    assert list(slurm.outcomes().values()) == ["passed", "not_run", "not_run"]


@pytest.mark.parametrize(
    ("number", "command"),
    [
        (signal.SIGINT, ["gpubuild", "test"]),
        (signal.SIGTERM, ["nox", "-s", "test"]),
        (signal.SIGHUP, ["nox", "-s", "test"]),
    ],
    ids=["INT", "TERM", "HUP"],
)
def test_a_signal_cancels_the_jobs(slurm, cluster, number, command):
    slurm.tests(ONE_WAITS)
    slurm.repo.write("noxfile.py", "import gpubuild\ngpubuild.register()")
    held = ["--hold"] if number == signal.SIGHUP else []
    child = slurm.start(*command[1:], tool=command[0], slurm_args=json.dumps(held))
    until(cluster.active_jobs) if held else slurm.job_of("waits")
    child.send_signal(number)
    assert "the run was interrupted" in slurm.finish(child, 130)


def test_clean_cancels_what_a_killed_run_left_and_nothing_else(slurm, cluster, tmp_path):
    other = cluster.run("sbatch", "--parsable", "--hold", "--job-name=gpubuild-x", "--wrap=true")
    child = slurm.start("test", slurm_args="--hold")
    until(lambda: len(cluster.active_jobs()) == 2)
    elsewhere = Submitted(Repo(tmp_path / "other", "plain"), cluster)
    cache = slurm.repo.environ["GPUBUILD_CACHE_DIR"]
    elsewhere.start("clean", cache_dir=cache).communicate()
    assert len(cluster.active_jobs()) == 2  # Its run is alive.
    child.kill()
    child.communicate()
    elsewhere.start("clean", cache_dir=cache).communicate()
    assert [job for job, _, _ in cluster.active_jobs()] == [other.strip()]
    cluster.run("scancel", other.strip())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"slurm_partition": SHORT_PARTITION}, "will never start the job: PartitionTimeLimit"),
        ({"slurm_partition": "no; such"}, "Slurm refused the job"),
    ],
)
def test_a_job_that_cannot_start_is_not_waited_for(slurm, settings, cause):
    assert cause in slurm.run("test", status=1, **settings)


def test_an_allocation_is_used_whole_and_refused_if_it_has_no_gpu(slurm):
    nodes_seen = SHARED_BY_TWO.replace("split()[1]", "split()[2]")
    slurm.tests(nodes_seen)
    output = slurm.run("test", through=["salloc", "--nodes=2", "--gres=gpu:1"])
    assert "submitted" not in output
    assert {node for _, _, node in slurm.ran()} == {"n1", "n2"}
    assert len(slurm.ran()) == 12
    assert "no GPU" in slurm.run("test", through=["salloc"], status=1)


@pytest.mark.parametrize(
    ("asked", "granted"),
    [
        ("--nodes=2 --gpus=3", ["0", "0,1"]),
        ("--nodes=1 --ntasks=2 --gpus-per-task=1", ["0,1"]),
        ("--nodes=1 --gpus=2 --ntasks-per-gpu=1", ["0,1"]),
    ],
)
def test_each_node_is_one_shard_with_all_its_gpus_however_they_were_asked_for(
    slurm, asked, granted
):
    slurm.tests(
        SHARED_BY_TWO.replace("split()[1]", "split()[2]")
        .replace("note(n)", "note(os.environ['SLURM_STEP_GPUS'])")
        .replace("> 1)", f">= {len(granted)})")
    )
    slurm.run("test", through=["salloc", *asked.split()])
    assert sorted({gpus for gpus, _, _ in slurm.ran()}) == granted
    assert len(slurm.ran()) == 12


def test_jobs_test_on_the_mock_gpus_that_slurm_granted(cluster, cuda_host, tmp_path):
    variables = {"GPUBUILD_LAUNCHER": "slurm", "GPUBUILD_GPU": "mock", "CUDA_VISIBLE_DEVICES": "7"}
    slurm = Submitted(Repo(tmp_path / "repo", "plain", cuda_host.python, **variables), cluster)
    slurm.tests(
        f"""{NOTING}
import torch
from gpubuild.testing import test_devices

@pytest.mark.parametrize("device", test_devices("01X"))
@pytest.mark.parametrize("n", range(2))
def test_it(n, device):
    assert torch.ones(1, device=device).item() == 1
    note(f"{{torch.cuda.device_count()}}:{{os.environ['CUDA_VISIBLE_DEVICES'][:6]}}")
    granted = os.environ["SLURM_JOB_GPUS"]
    wait_for(lambda: "," in granted or len(jobs_seen()) > 1)
    assert "," in granted or os.environ["CUDA_VISIBLE_DEVICES"].startswith(f"GPU-a{{granted}}")

@pytest.mark.mock_cuda
def test_check(): torch.ones(1, device="cuda:1")
"""
    )
    output = slurm.run("test_gpu", slurm_shards=2, slurm_args="--nodelist=n1")
    assert "passed on mock GPUs (1 x h100): 2 passed (2 used a GPU); mock-CUDA checks: 1" in output
    assert sorted(name for name, _, _ in slurm.ran()) == ["1:GPU-a0", "1:GPU-a1"]
    slurm.run("test_multi_gpu", slurm_gres="gpu:2")
    assert slurm.outcomes() == {"test_it[0-cuda:1]": "passed", "test_it[1-cuda:1]": "passed"}


@pytest.mark.exhaustive
def test_what_the_jobs_mock_could_not_run_is_accepted_on_the_submitter(
    cluster, cuda_host, tmp_path
):
    variables = {"GPUBUILD_LAUNCHER": "slurm", "GPUBUILD_GPU": "mock"}
    slurm = Submitted(Repo(tmp_path / "repo", "pure", cuda_host.python, **variables), cluster)
    slurm.tests(
        """
        import torch
        def test_runs(): torch.ones(1, device="cuda")
        def test_fft(): torch.fft.fft(torch.ones(4, device="cuda").half())
        """
    )
    assert "test_gpu INCOMPLETE" in slurm.run("test_gpu", status=3)
    assert "added   tests/test_value.py::test_fft" in slurm.run("accept")
    assert "1 needs a real GPU" in slurm.run("test_gpu")


def test_a_library_that_the_tests_cannot_load_is_explained(slurm):
    slurm.tests("import ctypes\nctypes.CDLL('libabsent.so.9')")
    output = slurm.run("test", status=1)
    assert "libabsent.so.9" in output.partition("the tests could not load a library")[2]


@pytest.mark.parametrize("needs_node", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_the_shards_coverage_is_combined(slurm, needs_node):
    slurm.tests(
        SHARED_BY_TWO + "    if n == 10:\n        n = 1\n    elif n == 11:\n        n = 2\n"
    )
    slurm.repo.write("rc", "[html]\ntitle = ${SLURMD_NODENAME?}" if needs_node else "[run]")
    options = ("--cov", "--cov-config=rc", "--cov-report=json", "--cov-fail-under=80")
    output = slurm.run("test", "--", *options, slurm_shards=2)
    assert ("one more job" in output) == needs_node
    assert output.count("Required test coverage of 80% reached") == 1
    files = json.loads((slurm.repo.folder / "coverage.json").read_text())["files"]
    assert files["tests/test_value.py"]["missing_lines"] == []
    assert not [name for name in files if os.path.isabs(name)]
