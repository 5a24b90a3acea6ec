"""A retry must not pass a run in which a limit on the whole suite was never checked."""

import pytest

# As much of pytest-cov as gpubuild looks at.
COVERAGE = """
import types

class Coverage:
    options = types.SimpleNamespace(cov_fail_under=90, no_cov=False)
    cov_total = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session):
        result = yield
        self.cov_total = 95
        return result

def pytest_configure(config):
    config.pluginmanager.register(Coverage(), "_cov")
"""
LAST_FAILS_ONCE = """
import warnings
def test_first():
    torch.allocate()
    warnings.warn("old")
def test_last():
    torch.allocate()
    if not os.path.exists("tried"):
        open("tried", "w").close()
        {}
"""


@pytest.mark.parametrize(
    ("failure", "workers", "passes"),
    [
        ("os._exit(1)", None, False),
        ("torch.errors.append('illegal address')", None, False),
        ("os._exit(1)", 1, True),
        ("assert False", None, True),
    ],
)
def test_coverage_must_have_been_checked(project, failure, workers, passes):
    project.set(retries=1)
    project.write(conftest=COVERAGE, test_it=LAST_FAILS_ONCE.format(failure))
    verdict = project.run("-Wignore", gpus="real", workers=workers)
    assert project.outcomes()["test_last"] == "flaky"
    assert (verdict.passed, "--cov-fail-under" in verdict.summary) == (passes, not passes)


@pytest.mark.parametrize("most", [0, 1])
def test_a_flaky_test_does_not_excuse_too_many_warnings(project, most):
    project.set(retries=1)
    project.write(test_it=LAST_FAILS_ONCE.format("assert False"))
    verdict = project.run(
        "-Wdefault::UserWarning", "-Wignore::ResourceWarning", f"--max-warnings={most}"
    )
    assert (verdict.passed, "--max-warnings" in verdict.summary) == (bool(most), not most)
