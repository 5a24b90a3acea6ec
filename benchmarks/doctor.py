"""Measure `gpubuild doctor`, cold and warm, beside importing the host's torch.

Run it with a Python that has gpubuild, on a quiet machine. The table goes to stdout.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness.machine import describe_host, inherited_environ
from harness.options import count

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import load_settings
from gpubuild.machine import process
from gpubuild.machine.host.discovery import find_host

_EXAMPLE = Path(__file__).parents[1] / "examples" / "rmsnorm"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--host", type=Path, help="a Python with torch (default: as gpubuild chooses)")
    add("--project", type=Path, default=_EXAMPLE, help="default: the example")
    add("--runs", type=count, default=5)
    options = parser.parse_args()
    try:
        print(measure(options.project.absolute(), options.host, options.runs))
    except GpubuildError as error:
        console.show_error(error)
        return 1
    return 0


def measure(project: Path, python: Path | None, runs: int) -> str:
    environ = inherited_environ() | ({"GPUBUILD_HOST": str(python.absolute())} if python else {})
    host = find_host(load_settings(project, environ), environ)
    doctor = [sys.executable, "-m", "gpubuild", "doctor"]
    arms = {"import torch": [str(host.python), "-B", "-c", "import torch"]}
    arms |= {"doctor, empty cache": doctor, "doctor, again": doctor}
    seconds: dict[str, list[float]] = {name: [] for name in arms}
    for _ in range(runs):
        with tempfile.TemporaryDirectory(prefix="gpubuild-benchmark-") as cache:
            environ |= {"GPUBUILD_HOST": str(host.python), "GPUBUILD_CACHE_DIR": cache}
            for name, command in arms.items():
                started = time.perf_counter()
                finished = process.capture(command, env=environ, cwd=project)
                seconds[name].append(time.perf_counter() - started)
                if not finished.ok:
                    raise GpubuildError(f"{name} failed: {finished.tail}", fix="correct that")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    rows = [f"| {n} | {s:.2f} | {s / medians['import torch']:.2f}x |" for n, s in medians.items()]
    heading = ["| Command | Seconds | To the import |", "|---|---|---|"]
    return "\n".join([*describe_host(host, environ).values(), "", *heading, *rows])


if __name__ == "__main__":
    sys.exit(main())
