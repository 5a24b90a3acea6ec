"""The test cluster itself, on which the tests of left-over jobs and processes rely."""

import json
import time
from pathlib import Path

from support.slurm_cluster import Cluster


def test_a_cluster_has_only_loopback_and_a_partition_with_a_limit(cluster):
    assert [
        link["ifname"] for link in json.loads(cluster.run("ip", "-j", "link", "show", "up"))
    ] == ["lo"]
    assert cluster.run("sinfo", "-h", "-p", "short", "-o", "%l") == "5:00\n"


def test_a_second_cluster_runs_its_own_jobs_and_ends_them(cluster, tmp_path):
    with Cluster(tmp_path) as other:
        options = ["--parsable", "--array=0-3", "--gres=gpu:1", "--job-name=a nap"]
        array = other.run("sbatch", *options, "--wrap=exec sleep 600").strip()
        tasks = [f"{array}_{task}" for task in range(4)]
        deadline = time.monotonic() + 60
        while not all(map(other.pids_of, tasks)):
            assert time.monotonic() < deadline, other.active_jobs()
            time.sleep(0.1)
        assert sorted(other.active_jobs()) == [(task, "a nap", "RUNNING") for task in tasks]
        assert "a nap" not in [name for _, name, _ in cluster.active_jobs()]
        pids = other.pids_of(array)
        assert len(pids) == 4
    assert not [pid for pid in pids if Path(f"/proc/{pid}").exists()]
    assert cluster.run("srun", "--gres=gpu:2", "printenv", "CUDA_VISIBLE_DEVICES") == "0,1\n"
