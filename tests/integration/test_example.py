"""The example, as a newcomer runs it."""

import re
from pathlib import Path

from support.repos import Repo

EXAMPLE = Path(__file__).parents[2] / "examples" / "rmsnorm"


def test_the_example_passes_through_its_own_noxfile(tmp_path, cuda_host, cargo):
    repo = Repo(tmp_path / "rmsnorm", EXAMPLE, cuda_host.python, GPUBUILD_GPU="mock")
    said = repo.ok("-s", "build", "test_gpu", tool="nox")
    assert re.search(r"rmsnorm._C, rmsnorm._rust( loaded from this|: the same loaded before)", said)
    assert {outcome for outcome, _ in repo.junit().values()} == {"passed"}
