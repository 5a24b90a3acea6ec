import json

import pytest

from support.matrix import matrix_variables
from support.stubs import make_wheel


@pytest.mark.exhaustive
def test_a_lock_is_made_in_the_image_and_never_in_a_job(repo):
    make_wheel(repo.folder / "wheels", "torch", "2.6.0")
    make_wheel(repo.folder / "wheels", "user", "1.0", ["torch"])
    repo.write("requirements/test.in", "--no-index\n-f ../wheels\nuser")
    assert "torch 2.9.0" in repo.ok("lock", GPUBUILD_LAUNCHER="slurm")
    assert "# provided: torch\nuser==1.0" in (repo.folder / "requirements/test.txt").read_text()
    assert repo.prints("import user, torch; print(torch.__version__)") == "2.9.0"


def test_an_entry_of_the_matrix_wins_over_the_images_torch(repo):
    matrix_variables(repo.folder)
    options = f"--no-index -f '{repo.folder}/wheels'"
    matrix = [f"torch=={version} {options}" for version in ("1.0", "2.0")]
    repo.append("pyproject.toml", f"\n[tool.gpubuild]\nmatrix = {json.dumps(matrix)}")
    repo.write("test_it.py", "import torch\ndef test_it(): assert torch.__version__ == '2.0'")
    repo.ok("test(torch-2.0)", "--", "-n0")
