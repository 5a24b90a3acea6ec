"""Measure the mock's kernels, with every check on, beside Numba's CUDA simulator and plain C.

Run it with a Python that has gpubuild, on a quiet machine. The tables go to stdout.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.kernel_arms import Arm, Mock, plain_c, simulator

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import load_settings
from gpubuild.machine.host.discovery import find_host

_ALLOCATED_GIB = 64


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    size: int
    simulated_size: int
    """The simulator would take hours on the full size."""
    dimensions: int = 1

    def nanoseconds(self, arm: Arm, size: int, reference: Arm) -> float:
        """The time for each element, once the results are known to be right."""
        seconds, checksum = arm.run(self.name, size)
        if checksum != reference.run(self.name, size)[1]:
            raise GpubuildError(f"{arm.name} gave wrong results for {self.name}", fix="report it")
        return 1e9 * seconds / float(size**self.dimensions)


WORKLOADS = (
    Workload("elementwise", "Elementwise, an element", 1 << 24, 1 << 13),
    Workload("reduction", "Tree reduction, an element", 1 << 20, 1 << 11),
    Workload("matmul", "Tiled matmul, a multiply-add", 256, 32, dimensions=3),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--host", type=Path, help="a Python with a CUDA torch (default: as gpubuild chooses)")
    add("--numba", type=Path, help="a Python that has numba (default: one made in the cache)")
    options = parser.parse_args()
    asked = {"GPUBUILD_HOST": str(options.host.absolute())} if options.host else {}
    try:
        with tempfile.TemporaryDirectory(prefix="gpubuild-benchmark-") as scratch:
            settings = load_settings(Path(scratch), {**os.environ, **asked})
            mock = Mock(find_host(settings, os.environ), settings.cache_dir, Path(scratch))
            simulated = simulator(options.numba, settings.cache_dir)
            mocked = mock.build("first")
            launches = _launches(mock, mocked)
            print(*_rates(mocked, simulated, plain_c(Path(scratch))), "", *launches, sep="\n")
    except GpubuildError as error:
        console.show_error(error)
        return 1
    return 0


def _rates(mocked: Arm, simulated: Arm, plain: Arm) -> list[str]:
    rows = [
        f"| CPU time in ns | Plain C | Mock | {simulated.name} | Mock / C | Simulator / mock |",
        "|---|---|---|---|---|---|",
    ]
    for work in WORKLOADS:
        c = work.nanoseconds(plain, work.size, plain)
        mock = work.nanoseconds(mocked, work.size, plain)
        numba = work.nanoseconds(simulated, work.simulated_size, plain)
        rows.append(
            f"| {work.title} | {c:.2f} | {mock:.2f} | {numba:,.0f} "
            f"| {mock / c:,.1f}x | {numba / mock:,.0f}x |"
        )
    return rows


def _launches(mock: Mock, mocked: Arm) -> list[str]:
    def launch(arm: Arm) -> str:
        return f"{arm.run('launch', 1024)[0]:.3f} s"

    figures = {
        "First launch of a kernel": launch(mocked),
        "The same, in a new process": launch(mocked),
        "The same, compiled again at another path": launch(mock.build("second")),
    }
    for gibibytes in (1, _ALLOCATED_GIB):
        kibibytes, _ = mocked.run("memory", gibibytes)
        figures[f"Peak memory, using 1 MiB of {gibibytes} GiB"] = f"{kibibytes / 1024:.0f} MiB"
    rows = (f"| {title} | {figure} |" for title, figure in figures.items())
    return ["| Wall-clock time and memory | Mock |", "|---|---|", *rows]


if __name__ == "__main__":
    sys.exit(main())
