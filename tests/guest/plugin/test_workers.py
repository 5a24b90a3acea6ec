import os

import pytest

from gpubuild.guest.sharing.durations import Durations
from gpubuild.machine.limits import GIB, Limits, read_limits


@pytest.mark.parametrize(
    ("args", "addopts", "variables", "expected"),
    [
        ([], "", {}, "2"),
        (["-n", "auto"], "", {"PYTEST_XDIST_AUTO_NUM_WORKERS": "1"}, "1"),
        (["-n0"], "", {}, None),
        ([], "-n 1", {}, "1"),
        ([], "", {"PYTEST_ADDOPTS": "-n 0"}, None),
        (["--pdb"], "", {}, None),
    ],
)
def test_auto_is_only_the_default(project, args, addopts, variables, expected):
    project.configure(addopts)
    project.write(
        test_it=f"def test_count(): assert os.getenv('PYTEST_XDIST_WORKER_COUNT') == {expected!r}"
    )
    assert project.run(*args, workers=2, **variables).passed


def test_plugins_that_look_early_see_the_default(project):
    """pytest-cov chooses how to measure at this point, and crashes if workers appear later."""
    project.write(
        early="""
        @pytest.hookimpl(tryfirst=True)
        def pytest_load_initial_conftests(early_config):
            assert early_config.known_args_namespace.numprocesses == "auto"
        """,
        test_it="def test_only(): pass",
    )
    assert project.run("-p", "early", workers=1).passed


MANY = """
@pytest.mark.parametrize("n", range({count}))
def test_it(n):
    torch.allocate()
    note(os.getenv("PYTEST_XDIST_WORKER_COUNT"), os.getenv("OMP_NUM_THREADS"))
"""


@pytest.mark.parametrize(
    ("count", "cpus", "ram", "free", "expected", "why"),
    [
        (99, 2, 64, 80, ["2", "1"], "2: limited by the 2 CPUs"),
        (99, 8, 5, 80, ["2", "4"], "2: limited by 5.0 GiB of RAM"),
        (99, 64, 64, 5, ["2", "32"], "2: limited by free GPU memory"),
        (99, 64, 64, 3, [None, "64"], "1: limited by free GPU memory"),
        (25, 8, 64, 80, ["2", "4"], "2: the tests are worth no more"),
        (10, 8, 64, 80, [None, "8"], "1: 10 tests are worth no more"),
    ],
)
def test_auto_is_the_least_of_the_limits(project, capfd, count, cpus, ram, free, expected, why):
    project.limits = Limits(cpus, ram * GIB)
    project.have_gpus(free)
    project.configure("-n auto")
    project.write(test_it=MANY.format(count=count))
    assert project.run(gpus="real", workers="auto").passed
    assert project.notes() == [expected] * count
    output = capfd.readouterr()
    assert f"workers {why}" in output.err
    assert "no tests ran" not in output.out


@pytest.mark.parametrize(
    ("args", "variables"), [(["-n", "auto"], {}), ([], {"PYTEST_ADDOPTS": "-n auto"})]
)
def test_auto_is_sized_by_the_gpu_wherever_it_is_asked_for(project, args, variables):
    project.have_gpus(3)
    project.write(test_it=MANY.format(count=30))
    assert project.run(*args, gpus="real", workers="auto", **variables).passed
    assert project.notes() == [[None, "8"]] * 30


def test_auto_keeps_to_the_affinity_mask_though_psutil_counts_more(project):
    project.write(test_it="import psutil" + MANY.format(count=30))
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        project.limits = read_limits({})
    finally:
        os.sched_setaffinity(0, allowed)
    assert project.run(workers="auto").passed
    assert project.notes() == [[None, "1"]] * 30


def test_an_explicit_count_and_the_users_threads_are_kept(project):
    project.have_gpus(3)
    project.write(test_it=MANY.format(count=1))
    assert project.run("-n2", gpus="real", workers="auto", OMP_NUM_THREADS="7").passed
    assert project.notes() == [["2", "7"]]


def test_durations_decide_the_next_run(project):
    project.write(test_it=MANY.format(count=3))
    history = project.reports.parent / "durations" / "test-none.json"
    Durations({f"test_it.py::test_it[{n}]": 600 for n in range(2)}).save(history)
    for _ in range(2):
        assert project.run(workers="auto").passed
    assert [workers for workers, _ in project.notes()] == ["2"] * 3 + [None] * 3


@pytest.mark.parametrize("dist", ["loadfile", "loadgroup"])
def test_groups_stay_in_one_worker(project, dist):
    source = """
    @pytest.mark.xdist_group(__name__)
    @pytest.mark.parametrize("n", range(20))
    def test_it(n): note(__name__, os.getpid())
    """
    project.write(test_a=source, test_b=source, test_c=source)
    assert project.run(f"--dist={dist}", workers=2).passed
    assert len(set(map(tuple, project.notes()))) == 3
