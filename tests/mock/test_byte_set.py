import subprocess
from pathlib import Path

from gpubuild.mock.objects import NATIVE


def test_a_set_of_bytes_agrees_with_a_plain_array(tmp_path):
    source, program = Path(__file__).with_name("byte_set.cpp"), tmp_path / "byte_set"
    command = ["c++", "-std=c++20", "-O1", "-iquote", NATIVE, source, "-o", program]
    subprocess.run(command, check=True)
    assert subprocess.run([program]).returncode == 0
