import pytest

from support.manual import cuda_project, perform, steps


@pytest.mark.exhaustive
def test_the_manuals_command(cluster, cuda_host, tmp_path):
    repo = cuda_project(tmp_path / "project", cuda_host)
    repo.environ |= cluster.environ | {"GPUBUILD_GPU": "mock"}
    repo.ok("build")  # The cluster has no network to install pytest from.
    (step,) = steps("docs/how-to/slurm.md")
    perform(step, repo, cluster.prefix)
    assert {outcome for outcome, _ in repo.junit().values()} == {"passed"}
