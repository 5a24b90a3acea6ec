"""test_multi_gpu's shards and their queue."""

from collections import Counter

import pytest

DEVICES = ("cuda:1", "cuda:2")
HEAD = "from gpubuild.testing import DeviceScope, test_devices\n"
ON_EVERY_DEVICE = f"""{HEAD}
@pytest.mark.parametrize("device", test_devices())
@pytest.mark.parametrize("size", [1, 2])
def test_it(device, size, shard_device):
    assert device == shard_device
    torch.allocate()
    note(__name__, device, os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.fixture
def run(project):
    project.have_gpus(80, 80, 80)
    fixed = {"session": "test_multi_gpu", "gpus": "real", "CUDA_VISIBLE_DEVICES": "0,1,2"}
    return lambda *args, devices=DEVICES: project.run(
        *args, workers="auto", devices=devices, **fixed
    )


@pytest.mark.parametrize("args", [[], ["-n2"]], ids=["serial", "xdist"])
def test_each_file_runs_once_on_one_shard_with_all_gpus_visible(project, run, args):
    project.write(**{f"test_{n}": ON_EVERY_DEVICE for n in range(5)})
    assert run(*args).passed
    assert sorted(Counter(map(tuple, project.notes())).values()) == [2] * 5
    assert {mask for _, _, mask in project.notes()} == {"0,1,2"}
    assert all(test["shard"] in test["id"] for test in project.tests())


def test_a_setting_runs_every_file_on_every_shard(project, run):
    project.set(every_shard=True)
    project.write(test_a=ON_EVERY_DEVICE, test_b="def test_fixture(shard_device): pass")
    assert run().passed
    assert Counter(test["shard"] for test in project.tests()) == dict.fromkeys(DEVICES, 3)


def test_what_is_out_of_scope_is_deselected_and_a_narrow_scope_is_not_lost(project, run):
    project.write(
        test_plain="def test_plain(): assert False",
        test_out=f"pytestmark = pytest.mark.no_multi_gpu('needs a display')\n{ON_EVERY_DEVICE}",
        test_mixed=f"""{HEAD}
@pytest.mark.parametrize("device", ["cpu", "cuda", *test_devices(DeviceScope.DEFAULT_CUDA)])
def test_default(device): assert False
@pytest.mark.parametrize("device", test_devices("0100"))
def test_nowhere(device): assert False
@pytest.mark.parametrize("device", test_devices(DeviceScope.cuda(1)))
def test_first(device): torch.allocate()
@pytest.mark.parametrize("device", test_devices(DeviceScope.cuda(2)))
def test_second(device): torch.allocate()
""",
    )
    assert run().passed
    assert project.outcomes() == {"test_first[cuda:1]": "passed", "test_second[cuda:2]": "passed"}
    assert "needs a display" in (project.reports / "summary.md").read_text()


def test_a_suite_with_no_device_parameter_fails_and_says_why(project, run):
    project.write(test_plain="def test_plain(): pass")
    assert "none is parametrized over a GPU" in run().summary


def test_the_longest_file_goes_first_and_session_fixtures_stay_up(project, run):
    project.write(
        conftest="@pytest.fixture(scope='session', autouse=True)\ndef once(): note('set up')",
        test_a="def test_it(shard_device): torch.allocate(); note('quick')",
        test_b="def test_it(shard_device): time.sleep(0.5); note('slow')",
    )
    for _ in range(2):
        assert run(devices=DEVICES[:1]).passed
    assert [word for (word,) in project.notes()] == [
        *("set up", "quick", "slow"),
        *("set up", "slow", "quick"),
    ]


def test_a_shard_that_crashes_finishes_its_file(project, run):
    project.write(
        test_a="def test_dies(shard_device): os._exit(1)\ndef test_next(shard_device): pass",
        test_b="def test_other(shard_device): pass",
    )
    assert not run().passed
    assert project.outcomes() == {
        "test_dies": "error",
        "test_next": "passed",
        "test_other": "passed",
    }


def test_what_is_left_in_flight_or_unclaimed_is_named(project, run):
    project.write(
        test_a="def test_ends(shard_device): pytest.exit('', 0)\ndef test_next(shard_device): pass",
        test_b="def test_other(shard_device): pass",
    )
    assert not run(devices=DEVICES[:1]).passed
    assert [test["message"] for test in project.tests()[1:]] == [
        "left in flight by shard cuda:1",
        "no shard claimed it",
    ]


def test_a_shard_that_cannot_start_fails_the_run_though_another_does_its_work(project, run):
    project.set(gpu_env={"ORDINAL": "{ordinal}"})
    project.write(conftest="assert os.environ['ORDINAL'] == '1'", test_a=ON_EVERY_DEVICE)
    assert not run().passed
    assert set(project.outcomes().values()) == {"passed"}


def test_files_of_one_name_stay_apart(project, run):
    for folder in ("one", "two"):
        (project.root / folder).mkdir()
        project.write(**{f"{folder}/test_same": ON_EVERY_DEVICE})
    assert run("--import-mode=importlib").passed
    classes = Counter(case.get("classname") for case in project.junit.iter("testcase"))
    assert classes == {"one.test_same": 2, "two.test_same": 2}


def test_a_file_that_runs_alone_is_reported_as_left_out(project, run):
    project.set(alone=("test_lone.py",))
    project.write(test_a=ON_EVERY_DEVICE, test_lone=ON_EVERY_DEVICE)
    run()
    assert project.report["lanes"][0]["opted_out"] == {"test_lone.py": "it is in test.alone"}


@pytest.mark.parametrize(("folder", "passes"), [("garbage-1f", True), ("pytest-3", False)])
def test_losing_the_race_to_remove_old_temporary_folders_fails_nothing(
    project, run, folder, passes
):
    conftest = f"""
        import pytest, warnings

        def pytest_sessionfinish():
            warnings.warn(pytest.PytestWarning("(rm_rf) error removing /tmp/{folder}"))
    """
    project.write(test_0=ON_EVERY_DEVICE, conftest=conftest)
    assert run().passed == passes
