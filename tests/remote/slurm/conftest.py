import pytest

from support.slurm_cluster import Cluster, why_unavailable


@pytest.fixture(scope="session")
def cluster(missing_tool, tmp_path_factory):
    if reason := why_unavailable():
        missing_tool(reason)
    with Cluster(tmp_path_factory.mktemp("slurm")) as started:
        yield started
