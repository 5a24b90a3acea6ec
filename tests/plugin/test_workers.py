import pytest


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
