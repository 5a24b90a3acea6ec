"""Simulate the queue that shards share, and race real processes for its claims."""

import argparse
import tempfile
from pathlib import Path

from harness.options import count
from harness.queue_simulation import race, simulate
from harness.table import table_of

_RACERS, _RACED_BATCHES = 4, 2000
_HEADING = (
    "Shards",
    "Tests",
    "Batches",
    "Links a shard",
    "Journal reads a shard",
    "Names read in all",
    "Time over ideal",
    "Merge CPU",
    "Merge memory",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=count, nargs="+", default=[256], help="default: 256")
    parser.add_argument("--tests", type=count, nargs="+", default=[100_000], help="default: 100000")
    parser.add_argument("--folder", type=Path, help="work in here, to try another file system")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gpubuild-benchmark-", dir=options.folder) as scratch:
        rows = [_row(Path(scratch), s, t) for s in options.shards for t in options.tests]
        print(table_of(_HEADING, rows))
        won = race(Path(scratch, "race"), _RACERS, _RACED_BATCHES)
        print(f"\nRacing processes claimed each of {_RACED_BATCHES} batches once: {won}")


def _row(scratch: Path, shards: int, tests: int) -> list[str]:
    found = simulate(Path(tempfile.mkdtemp(dir=scratch)), shards, tests)
    return [
        *(f"{number:,}" for number in (shards, tests, found.batches)),
        *(f"{number / shards:.0f}" for number in (found.links, found.reads)),
        f"{found.names_read:,}",
        f"{found.over_ideal:.2f}x",
        f"{found.merge_seconds:.1f} s",
        f"{found.merge_mib:.0f} MiB",
    ]


if __name__ == "__main__":
    main()
