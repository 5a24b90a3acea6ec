"""A real torch.compile in two workers, under plain pytest."""

import subprocess

import pytest

from support.repos import plain_environ

# A product needs no C++ kernel, which would take far longer to compile.
TEST = """
from torch._inductor.runtime.runtime_utils import cache_dir
cache_dir()
"""

TEST = """
import torch

def test_compile():
    ones = torch.ones(4)
    assert torch.compile(lambda x: x @ x.T)(ones[None]).item() == 4
"""


@pytest.mark.exhaustive
def test_each_worker_compiles_into_its_own_folder(env_python, tmp_path):
    (tmp_path / "test_it.py").write_text(TEST)
    root = tmp_path / "inductor"
    environ = plain_environ() | {"TORCHINDUCTOR_CACHE_DIR": str(root), "CUDA_VISIBLE_DEVICES": ""}
    environ |= {"TORCHINDUCTOR_VEC_ISA_OK": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}  # Quicker.
    command = [env_python, "-m", "pytest", "-p", "gpubuild.plugin", "-n2", "--dist=each"]
    subprocess.run(command, cwd=tmp_path, env=environ, check=True)
    graphs = [file.relative_to(root) for file in root.glob("**/fxgraph/*/*/*")]
    assert sorted(graph.parts[0] for graph in graphs) == ["worker-0", "worker-1"]
