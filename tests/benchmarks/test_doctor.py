import subprocess
import sys

from support.paths import PROJECTS, TOP
from support.stubs import StubHost


def test_it_prints_a_row_for_each_arm(tmp_path):
    host = StubHost(tmp_path / "host")
    command = [sys.executable, TOP / "benchmarks/doctor.py", "--runs=1", f"--host={host.python}"]
    table = subprocess.check_output([*command, f"--project={PROJECTS / 'pure'}"], text=True)
    rows = [line.split(" | ") for line in table.splitlines()[-3:]]
    assert [row[0] for row in rows] == [
        "| import torch",
        "| doctor, empty cache",
        "| doctor, again",
    ]
    assert rows[0][2] == "1.00x |"
