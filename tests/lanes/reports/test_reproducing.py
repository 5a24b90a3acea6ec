import json
import os
import subprocess

from support.repos import TOOLS

TESTS = r"""
import pytest
from gpubuild.testing import DeviceScope, test_devices

@pytest.mark.parametrize("device", test_devices(DeviceScope.CPU))
@pytest.mark.parametrize("text", ["fine", "it's $(echo \"a::b\") [é]\n", "other"])
def test_text(text, device):
    assert text.isalpha()
"""


def results(repo):
    report = json.loads((repo.folder / ".gpubuild/reports/report.json").read_text())
    return [test for lane in report["lanes"] for test in lane["tests"]]


def test_a_reports_command_runs_that_failure_and_nothing_else(plain):
    plain.write("-odd tests/test_text.py", TESTS)
    plain.fails("test", "--", "-n0", "./-odd tests", GPUBUILD_TEST_DEVICES="cpu")
    (failure,) = (test for test in results(plain) if test["outcome"] != "passed")
    environ = plain.environ | {
        "PATH": f"{TOOLS}{os.pathsep}{plain.environ['PATH']}",
        "GPUBUILD_TEST_DEVICES": "cpu",
    }
    again = subprocess.run(["sh", "-c", failure["reproduce"]], cwd=plain.folder, env=environ)
    assert again.returncode == 1
    assert [(test["id"], test["outcome"]) for test in results(plain)] == [(failure["id"], "failed")]
