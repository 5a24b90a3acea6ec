"""How gpubuild's no-op check and its own memory grow with the number of files."""

import re
import sys
from pathlib import Path

from harness import generated
from harness.arms import Gpubuild
from harness.cases import NOOP_RUNS
from harness.machine import Machine
from harness.results import PEAK_MEGABYTES, Results, scaling_row
from harness.subject import Subject

# The kernel's figure for this one process, so without the compilers, pip or torch.
_BUILD_AND_SAVE_STATUS = """
import atexit, pathlib, runpy, sys
saved = pathlib.Path(sys.argv.pop())
atexit.register(lambda: saved.write_text(pathlib.Path("/proc/self/status").read_text()))
runpy.run_module("gpubuild", run_name="__main__")
"""


def measure(machine: Machine, results: Results, parent: Path, files: int) -> None:
    for count in (files, files * 10):
        row, folder = scaling_row(count), parent / f"files-{count}"
        generated.write_many_files(folder / "project", count)
        arm = Gpubuild(Subject(folder / "project", row, {}), machine, folder)
        cold, noop = (_peak_megabytes(arm, folder / "status") for _ in range(2))
        results.add(row, PEAK_MEGABYTES, max(cold, noop))
        for _ in range(NOOP_RUNS):
            results.add(row, arm.name, arm.build())


def _peak_megabytes(arm: Gpubuild, status: Path) -> float:
    arm.run([sys.executable, "-c", _BUILD_AND_SAVE_STATUS, "build", status], arm.copy)
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status.read_text())[0]) * 1024 / 1e6
