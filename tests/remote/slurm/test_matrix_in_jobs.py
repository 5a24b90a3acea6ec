import subprocess

import pytest

from support.matrix import matrix_repo, matrix_variables
from support.repos import TOOLS


@pytest.mark.exhaustive
def test_jobs_get_their_entrys_torch_and_its_build(cluster, tmp_path):
    in_jobs = {"GPUBUILD_LAUNCHER": "slurm", "GPUBUILD_SLURM_BUILD": "job", "GPUBUILD_GPU": "mock"}
    repo = matrix_repo(tmp_path / "demo", **matrix_variables(tmp_path), **cluster.environ | in_jobs)
    repo.append("tests/test_value.py", "open('seen', 'w').write(torch.__version__)")
    sessions = ["build(torch-2.0)", "build(torch-1.0)", "test(torch-2.0)"]
    command = [*cluster.prefix, TOOLS / "gpubuild", *sessions, "--", "-n0"]
    done = subprocess.run(command, cwd=repo.folder, env=repo.environ, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert (repo.folder / "seen").read_text() == "2.0"
