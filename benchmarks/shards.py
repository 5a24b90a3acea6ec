"""Time shards on a real two-node Slurm, and cancel and kill their jobs at random.

Run it as root, with what the Slurm tests need, and with psutil. The tables go to stdout.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # For the cluster.

from harness import slurm_kills
from harness.options import count
from harness.slurm_suite import SlurmSuite
from harness.table import table_of

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from support.slurm_cluster import Cluster, why_unavailable  # type: ignore[import-not-found]

CASES = ("speed", "kills")
_SLEEPERS = 120
_SLEEPING = """\
import pytest, time

@pytest.mark.parametrize("n", range({tests}))
def test_it(n):
    time.sleep({seconds})
"""


def main() -> int:
    options = _parser().parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="gpubuild-benchmark-")).resolve()
    try:
        if why := why_unavailable():
            raise GpubuildError(why, fix="see CONTRIBUTING.md")
        if "speed" in options.cases:
            _speed(scratch / "speed", options.seconds)
        if "kills" in options.cases:
            _kills(scratch, options)
    except GpubuildError as error:
        console.show_error(error)
        console.say("kept", f"the suites and logs in {scratch}")
        return 1
    shutil.rmtree(scratch)
    return 0


def _speed(folder: Path, seconds: int) -> None:
    with Cluster(folder / "cluster") as cluster:
        suite = SlurmSuite(folder, cluster)
        _timed(suite, 1, 0)  # Builds.
        times = {shards: _timed(suite, shards, seconds) for shards in (4, 1)}
    rows = [[str(n), f"{times[n]:.1f} s", f"{times[1] / times[n]:.2f}x"] for n in sorted(times)]
    print(table_of(("Shards", "Time", "Speed-up"), rows), end="\n\n", flush=True)


def _timed(suite: SlurmSuite, shards: int, seconds: int) -> float:
    suite.write({"test_it.py": _SLEEPING.format(tests=_SLEEPERS, seconds=seconds / _SLEEPERS)})
    began = time.perf_counter()
    status = suite.run(shards, ["-n0"])
    taken = time.perf_counter() - began
    if status != 0 or [test["outcome"] for test in suite.reported()] != ["passed"] * _SLEEPERS:
        raise GpubuildError("the sleeping tests did not all pass", fix=f"see {suite.output}")
    return taken


def _kills(scratch: Path, options: argparse.Namespace) -> None:
    seeds = range(options.seed, options.seed + options.runs)

    def on_own_cluster(own: Sequence[int]) -> list[str]:
        folder = scratch / f"kills-{own[0]}"
        with Cluster(folder / "cluster") as cluster:
            suite = SlurmSuite(folder, cluster, in_containers=options.containers)
            return [row for seed in own for row in slurm_kills.one_run(suite, seed)]

    shares = [seeds[n :: options.clusters] for n in range(min(options.clusters, len(seeds)))]
    with ThreadPoolExecutor(len(shares)) as pool:
        counts = Counter(row for rows in pool.map(on_own_cluster, shares) for row in rows)
    moments, ways = dict.fromkeys(slurm_kills.MOMENTS.values()), slurm_kills.WAYS
    blows = [[when, *(str(counts[f"{how} {when}"]) for how in ways)] for when in moments]
    print(table_of(("Jobs struck", *ways), blows), end="\n\n")
    rows = (*slurm_kills.TOTALS, *slurm_kills.FAULTS)
    print(table_of(("", "Count"), [[row, str(counts[row])] for row in rows]))
    if any(counts[fault] for fault in slurm_kills.FAULTS):
        raise GpubuildError("gpubuild mishandled a lost job", fix="see the seeds named above")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    add("--seconds", type=count, default=120, help="that the timed tests sleep (default: 120)")
    add("--runs", type=count, default=20, help="with jobs cancelled or killed (default: 20)")
    add("--seed", type=int, default=0, help="of the first of those runs (default: 0)")
    add("--clusters", type=count, default=3, help="that share those runs (default: 3)")
    add("--containers", action="store_true", help="run those jobs in podman containers")
    return parser


if __name__ == "__main__":
    sys.exit(main())
