"""The simulation of the shards' queue, at a small size."""

import subprocess
import sys

from support.paths import TOP

BENCHMARK = TOP / "benchmarks" / "clusters.py"


def test_the_simulation_accounts_for_every_test_and_the_race_for_every_batch(tmp_path):
    command = [sys.executable, BENCHMARK, "--shards=4", "--tests=640", f"--folder={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| 4 | 640 | 64 |" in done.stdout
    assert "each of 2000 batches once" in done.stdout
    assert not list(tmp_path.iterdir())
