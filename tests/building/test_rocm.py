"""A ROCm build, by the real torch's hipify and build rules, over stand-ins for ROCm itself."""

import subprocess

import pytest

from support.repos import Repo
from support.stubs import StubHost

HIPCC = """#!/bin/sh
echo "$@" >> "$0.log"
for word; do
    shift
    case $word in --offload-arch=* | -f*gpu-rdc) ;; *) set -- "$@" "$word" ;; esac
done
exec c++ -x c++ "$@"
"""

SETUP = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension

    setup(
        name="demo",
        packages=["demo"],
        ext_modules=[CUDAExtension("demo._C", ["csrc/ops.cu"])],
        cmdclass={"build_ext": BuildExtension},
    )
"""

# Compiles only once it is hipified.
SOURCE = """
    #include <cuda_runtime.h>
    #include "value.cuh"
    __attribute__((used, section(".hip_fatbin"))) static const char code[] = "device code";
    extern "C" int value() { return cudaSuccess + kValue; }
"""

VALUE = "import ctypes, glob; print(ctypes.CDLL(*glob.glob('demo/_C*.so')).value())"


@pytest.fixture
def rocm_host(cuda_host, tmp_path):
    """The real torch, but for a version.py that says ROCm."""
    host, real = StubHost(tmp_path / "host", torch=None), cuda_host.torch.folder
    (host.site / "torch").mkdir()
    for entry in real.iterdir():
        if entry.name not in ("version.py", "__pycache__"):
            (host.site / "torch" / entry.name).symlink_to(entry)
    version = (real / "version.py").read_text() + "\ncuda, hip, rocm = None, '7.0.0', '7.0.0'\n"
    (host.site / "torch" / "version.py").write_text(version)
    (host.site / "dependencies.pth").write_text(str(real.parent))
    return host


@pytest.fixture
def rocm(tmp_path):
    root = tmp_path / "rocm"
    for folder in ("bin", "lib", "include/hip"):
        (root / folder).mkdir(parents=True)
    (root / "bin/hipcc").write_text(HIPCC)
    (root / "bin/hipcc").chmod(0o755)
    (root / "include/hip/hip_runtime.h").write_text("enum { hipSuccess };\n")
    for name in ("amdhip64", "c10_hip", "torch_hip"):
        subprocess.run(["ar", "rc", root / f"lib/lib{name}.a"], check=True)
    return root


def test_a_cuda_project_is_built_by_torchs_hip_path_and_never_stale(rocm_host, rocm, tmp_path):
    variables = {"ROCM_HOME": rocm, "PYTORCH_ROCM_ARCH": "gfx942", "HIP_VISIBLE_DEVICES": -1}
    cache = tmp_path / "cache"
    repo = Repo(tmp_path / "demo", "plain", rocm_host.python, GPUBUILD_CACHE_DIR=cache, **variables)
    repo.write("setup.py", SETUP)
    repo.write("demo/__init__.py", "")
    repo.write("csrc/ops.cu", SOURCE)
    repo.write("csrc/value.cuh", "const int kValue = cudaSuccess + 1;\n")

    said = repo.ok("build")
    assert "ROCm 7.0.0" in said
    assert "nvcc" not in said
    compiles = (rocm / "bin/hipcc.log").read_text()
    assert "--offload-arch=gfx942" in compiles
    assert "ops.hip" in compiles
    assert "-lineinfo" not in compiles
    assert "up to date" in repo.ok("build")

    repo.write("csrc/value.cuh", "const int kValue = cudaSuccess + 2;\n", backdated=True)
    assert repo.prints(VALUE) == "2"
    assert "up to date" in repo.ok("build")

    assert "no mock for ROCm" in repo.fails("test_mock")
    assert "no mock for ROCm" in repo.fails("run", "--", "true", GPUBUILD_GPU="mock")
