"""A failed build is explained. test_explanations.py has each explanation's other wordings."""

import socket

import pytest

from support.stand_in_libraries import make_torch

WITH_NVCC = """
    import subprocess
    from setuptools import setup
    from flags import FLAGS
    command = ["gpubuild-compile", "nvcc", *FLAGS, "-c", "kernel.cu", "-o", "kernel.o"]
    print(*command)
    subprocess.run(command, check=True)
"""


def test_a_killed_compiler_gets_a_number_that_counts_nvccs_threads(plain, tmp_path):
    compiler = tmp_path / "cc1"
    compiler.write_text("#!/bin/sh\nkill -9 $$\n")
    compiler.chmod(0o755)
    said = plain.fails("build", CFLAGS=f"-B{tmp_path}", MAX_JOBS=2, NVCC_THREADS=2)
    assert "Killed signal terminated program cc1" in said
    assert "2 jobs of 2 nvcc threads" in said
    assert "try GPUBUILD_BUILD_JOBS=1" in said


def test_a_source_line_that_says_killed_is_only_a_source_line(plain):
    words = "Killed: signal 9, out of memory, No space left on device, No module named"
    plain.write("csrc/value.h", f'#warning {words}\nint a = b("{words}") c;\n')
    said = plain.fails("build")
    assert "csrc/value.h:2" in said
    assert "correct that error" in said


def test_an_arch_that_the_project_hard_codes(plain, stub_host, toolkit):
    make_torch(stub_host.site, cuda=toolkit.version.rpartition(".")[0])
    plain.write("kernel.cu", "")
    plain.write("setup.py", WITH_NVCC)
    flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (35, 90)]
    plain.write("flags.py", f"# compute_35 is for Kepler\nFLAGS = {flags}")
    said = plain.fails("build", CUDA_HOME=toolkit.root, CUDA_VISIBLE_DEVICES=-1)
    assert "the project hard-codes 3.5" in said
    assert "TORCH_CUDA_ARCH_LIST will not help" in said
    assert "flags.py:2: FLAGS" in said
    assert "flags.py:1" not in said
    assert 'or set build.archs = ["9.0+PTX"]' in said


def test_a_header_in_a_submodule_that_is_not_checked_out(plain):
    plain.replace("setup.py", "../common", "ext/m/inc")
    plain.write(".gitmodules", '[submodule "m"]\n\tpath = ext/m\n')
    (plain.folder / "ext/m").mkdir(parents=True)
    plain.write("csrc/value.h", "#include <vector_math.h>")
    said = plain.fails("build")
    assert "the submodule ext/m is not checked out: its folder is empty" in said


def test_an_isolated_build_that_setup_py_starts_cannot_see_torch(plain):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    plain.write("kernels/pyproject.toml", system)
    plain.write("kernels/backend.py", "import torch")
    nested = """
        import subprocess, sys, torch
        subprocess.check_call([sys.executable, "-m", "build", "--wheel", "./kernels"])
    """
    plain.write("setup.py", nested)
    said = plain.fails("build")
    assert "the host's torch cannot be seen from there" in said
    assert "setup.py:3" in said
    assert "--no-build-isolation" in said


@pytest.fixture
def crate(plain, cargo):
    """A project whose setup.py runs cargo in a folder of its own."""
    plain.write("native/Cargo.toml", '[package]\nname = "torch-sys"\nversion = "0.20.0"\n')
    plain.write("native/src/lib.rs", "")
    script = "import subprocess; subprocess.run(['cargo', 'check'], cwd='native', check=True)"
    plain.write("setup.py", script)
    return plain


def test_torch_sys_wants_another_torch(crate, tmp_path):
    message = (
        "Error: this tch version expects PyTorch 2.7.0, got 2.9.0, this check can be bypassed "
        "by setting the LIBTORCH_BYPASS_VERSION_CHECK environment variable"
    )
    crate.write("native/build.rs", f'fn main() {{ eprintln!("{message}"); std::process::exit(1) }}')
    crate.write("native/Cargo.lock", '[[package]]\nname = "torch-sys"\nversion = "0.20.0"\n')
    said = crate.fails("build", LIBTORCH=tmp_path)
    assert "use a host with torch 2.7.0" in said
    assert "the release of tch that is made for torch 2.9.0" in said
    assert "torch-sys 0.20.0, in native/Cargo.lock" in said
    assert f"{tmp_path}, which is not the host's torch" in said
    assert "BYPASS" not in said


def test_bindgen_finds_no_libclang(crate):
    message = "Unable to find libclang: couldn't find any valid shared libraries"
    crate.write("native/build.rs", f'fn main() {{ panic!("{message}") }}')
    said = crate.fails("build")
    assert "with no root" in said
    assert "LIBCLANG_PATH" in said


def test_a_registry_that_cannot_be_reached(crate):
    crate.append("native/Cargo.toml", '[dependencies]\nlibc = "0.2"\n')
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        mirror = f"sparse+http://127.0.0.1:{refusing.getsockname()[1]}/"
        config = f"source.crates-io.replace-with = 'mine'\nsource.mine.registry = '{mirror}'"
        crate.write("native/.cargo/config.toml", config)
        said = crate.fails("build", CARGO_NET_RETRY=0, no_proxy="127.0.0.1")
    assert "cannot reach its source" in said
