import os
import subprocess
from pathlib import Path

import pytest

from gpubuild.mock.ptx.library import KernelLibraries
from support.kernel_harness import Device, Module

SOURCES = Path(__file__).parent / "cuda"
PTX_ONLY = "-gencode=arch=compute_90,code=compute_90"


@pytest.fixture(scope="session")
def compiler():
    return os.environ.get("CXX", "c++")


@pytest.fixture(scope="session")
def libraries(tmp_path_factory, compiler):
    return KernelLibraries(tmp_path_factory.mktemp("kernel-cache"), compiler)


@pytest.fixture(scope="session")
def nvcc(toolkit, tmp_path_factory):
    """Compiles a file of cuda/, or any other, to a fatbin."""

    def build(source, *flags):
        output = tmp_path_factory.mktemp("fatbin") / "module.fatbin"
        includes = [f"-I{folder}" for folder in toolkit.include_dirs]
        command = [toolkit.nvcc, "-fatbin", *includes, *flags, SOURCES / source, "-o", output]
        subprocess.run(command, check=True)
        return output

    return build


@pytest.fixture(scope="session")
def build_module(nvcc, libraries):
    return lambda source, *flags: Module(nvcc(source, PTX_ONLY, "-lineinfo", *flags), libraries)


@pytest.fixture
def device():
    return Device()
