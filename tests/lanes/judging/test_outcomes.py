"""From what a test does to what the reports say."""

import pytest


def test_every_outcome_is_told_apart(project):
    project.write(
        test_broken="import not_installed",
        test_absent="pytest.importorskip('not_installed')",
        test_it="""
        import unittest

        @pytest.fixture
        def bad_setup(): raise OSError("no")
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("no")

        def test_passes(record_property): record_property("speed", 3)
        def test_fails():
            print("a clue")
            assert 1 == 2
        def test_setup(bad_setup): pass
        def test_teardown(bad_teardown): pass
        def test_skips(): pytest.skip("not today")
        def test_wgmma(): pytest.skip("needs a real GPU: wgmma")
        @pytest.mark.xfail
        def test_xfails(): assert False
        @pytest.mark.xfail(strict=True)
        def test_xpasses(): pass

        class TestSubtests(unittest.TestCase):
            def test_one_fails(self):
                for number in range(3):
                    with self.subTest(number=number):
                        self.assertNotEqual(number, 1)
            def test_one_needs_a_gpu(self):
                with self.subTest():
                    self.skipTest("needs a real GPU: tensor cores")
        """,
    )
    verdict = project.run(gpus="mock", workers=2)
    assert project.outcomes() == {
        "test_broken.py": "error",
        "test_absent.py": "skipped",
        "test_passes": "passed",
        "test_fails": "failed",
        "test_setup": "error",
        "test_teardown": "error",
        "test_skips": "skipped",
        "test_wgmma": "needs_real_gpu",
        "test_xfails": "xfailed",
        "test_xpasses": "failed",
        "test_one_fails": "failed",
        "test_one_needs_a_gpu": "needs_real_gpu",
    }
    assert verdict.summary == (
        "FAILED on mock GPUs (2 x H100): 3 failed, 3 errored, 1 passed (0 used a GPU), "
        "2 skipped, 1 xfailed, 2 need a real GPU"
    )
    cases = {case.get("name"): case for case in project.junit.iter("testcase")}
    assert cases["test_fails"].find("failure").get("message") == "assert 1 == 2"
    assert "a clue" in cases["test_fails"].find("system-out").text
    assert cases["test_wgmma"].find("skipped").get("message") == "needs a real GPU: wgmma"
    assert cases["test_passes"].find("properties/property").get("value") == "3"
    assert cases["test_one_fails"].get("classname") == "test_it.TestSubtests"


def test_a_mock_fault_is_a_failure_even_in_a_fixture(project):
    project.write(
        test_it="""
        @pytest.fixture
        def overruns():
            yield
            pytest.fail("mock CUDA: out-of-bounds write", pytrace=False)
        def test_only(overruns): pass
        """
    )
    assert not project.run(gpus="mock").passed
    assert project.outcomes() == {"test_only": "failed"}


def test_only_the_last_attempt_of_a_retried_test_counts(project):
    project.write(
        conftest="""
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            for attempt in range(2):
                item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
                for report in runtestprotocol(item, log=False, nextitem=nextitem):
                    if report.failed and attempt == 0:
                        report.outcome = "rerun"
                    item.ihook.pytest_runtest_logreport(report=report)
                item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
            return True
        """,
        test_it="""
        attempts = []
        def test_flaky():
            attempts.append(1)
            assert len(attempts) == 2
        def test_hopeless(): assert False
        """,
    )
    assert project.run().summary == "FAILED with GPUs hidden: 1 failed, 1 passed"


def test_a_pytest_that_a_test_starts_stays_out_of_the_results(project):
    project.write(
        inner="def test_inner(): assert False",
        test_it="""
        import subprocess, sys
        def test_outer():
            arguments = ["-p", "gpubuild.plugin", "inner.py"]
            assert subprocess.run([sys.executable, "-m", "pytest", *arguments]).returncode == 1
            assert pytest.main(arguments) == 1
        """,
    )
    assert project.run().passed
    assert project.outcomes() == {"test_outer": "passed"}


@pytest.mark.parametrize(
    ("source", "cause"), [("", "no test ran"), ("def test_a(): pytest.skip()", "no test passed")]
)
def test_a_run_with_no_pass_fails(project, source, cause):
    project.write(test_it=source)
    verdict = project.run()
    assert not verdict.passed
    assert verdict.summary.endswith(cause)
