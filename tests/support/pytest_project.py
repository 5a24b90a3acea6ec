"""A tiny project that `run_tests` runs with real pytest, and with stand-ins for the GPUs."""

import json
import os
import sys
import textwrap
import xml.etree.ElementTree as ET
from pathlib import Path

from gpubuild.running.lanes import Lane, TestRun, run_tests

# Both stand-ins count the calls of `torch.allocate()`.
STAND_IN_TORCH = """
import types

allocations = 0

def allocate():
    global allocations
    allocations += 1

def memory_stats(device):
    assert allocations, "this would have initialised CUDA"
    return {"allocation.all.allocated": allocations if device == 1 else 0}

cuda = types.SimpleNamespace(
    is_initialized=lambda: allocations > 0, device_count=lambda: 2, memory_stats=memory_stats
)
"""
STAND_IN_MOCK_PLUGIN = """
import os, sys, types

if "_GPUBUILD_MOCK" in os.environ:
    plugin = types.ModuleType("gpubuild.plugin.mock", "PYTEST_DONT_REWRITE")
    plugin.device_activity = lambda: getattr(sys.modules.get("torch"), "allocations", 0)
    sys.modules[plugin.__name__] = plugin
"""


class PytestProject:
    def __init__(self, folder):
        self.root = folder / "project"
        self.reports = folder / "made" / "reports"
        self.stand_ins = folder / "stand-ins"
        self.root.mkdir()
        self.stand_ins.mkdir()
        (self.stand_ins / "torch.py").write_text(STAND_IN_TORCH)
        (self.stand_ins / "sitecustomize.py").write_text(STAND_IN_MOCK_PLUGIN)
        self.configure()
        self.mocks_made = 0

    def configure(self, addopts=""):
        (self.root / "pytest.ini").write_text(
            f"[pytest]\nfilterwarnings = error\naddopts = --strict-markers {addopts}\n"
        )

    def write(self, **modules):
        for name, source in modules.items():
            text = "import os, pytest, torch\n" + textwrap.dedent(source)
            (self.root / f"{name}.py").write_text(text, encoding="utf-8")

    def lane(self, gpus, **variables):
        environ = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
        environ["PYTHONPATH"] = str(self.stand_ins)
        if gpus == "mock":
            environ["_GPUBUILD_MOCK"] = "1"
        names = () if gpus == "none" else ("H100", "H100")
        return Lane(gpus, names, {**environ, **variables})

    def make_mock(self):
        self.mocks_made += 1
        return self.lane("mock")

    def run(self, *args, gpus="none", workers=None, in_ci=False, checks=None, **variables):
        """With no `workers` the run is serial, which is quicker."""
        session = "test" if gpus == "none" else "test_gpu"
        args = args if workers else ("-p", "no:xdist", *args)
        python = Path(sys.executable)
        run = TestRun(session, python, self.root, self.reports, args, workers or 1, in_ci)
        checks = None if gpus == "none" else checks or self.make_mock
        verdict = run_tests(run, self.lane(gpus, **variables), checks)
        assert self.report["passed"] == verdict.passed == junit_is_green(self.junit)
        return verdict

    @property
    def report(self):
        return json.loads((self.reports / "report.json").read_text())

    @property
    def junit(self):
        return ET.parse(self.reports / "junit.xml").getroot()

    def outcomes(self, lane="suite"):
        (tests,) = (each["tests"] for each in self.report["lanes"] if each["name"] == lane)
        return {test["id"].split("::")[-1]: test["outcome"] for test in tests}


def junit_is_green(root):
    return root.find(".//failure") is None and root.find(".//error") is None
