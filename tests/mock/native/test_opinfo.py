"""A seeded sample of tools/opinfo_sweep.py."""

import re
import subprocess

import pytest

from support.paths import TOP

SWEEP = TOP / "tools" / "opinfo_sweep.py"

# Entries that the bridge treats specially.
ALWAYS = (
    "ldexp",
    "mode",
    "matmul",
    "histc",
    "nn.functional.dropout",
    "nn.functional.conv1d",
    "nn.functional.avg_pool3d",
)


@pytest.mark.exhaustive
def test_torchs_samples_match_the_cpu(env_python, environ_for):
    command = [env_python, SWEEP, "--entries=100", *ALWAYS]
    environ = environ_for(_GPUBUILD_MOCK_STRICT="1")
    sweep = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert sweep.returncode == 0, sweep.stdout + sweep.stderr
    assert int(re.search(r"(\d+) entries: match", sweep.stdout)[1]) >= 90
    assert not re.search(rf"need a real GPU: ({'|'.join(ALWAYS)}):", sweep.stdout)
