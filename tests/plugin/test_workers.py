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
