"""The targets that are really in the built libraries, against the cards of a stand-in driver."""

import subprocess

import pytest

from gpubuild.building.verifying.device_code import embedded_targets
from support.paths import STAND_IN_DRIVER
from support.stand_in_libraries import make_torch

DRIVER = STAND_IN_DRIVER
GENCODES = {
    "hopper": ["compute_90a,code=sm_90a"],
    "turing": ["compute_75,code=sm_75"],
    "portable": ["compute_80,code=[sm_80,compute_80]"],
    "family": ["compute_100f,code=[sm_100f,compute_100f]", "compute_86,code=sm_86"],
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory, toolkit):
    folder = tmp_path_factory.mktemp("targets")
    (folder / "kernel.cu").write_text("__global__ void kernel() {}")
    for name, gencodes in GENCODES.items():
        flags = [f"-gencode=arch={gencode}" for gencode in gencodes]
        fatbin = [toolkit.nvcc, "-fatbin", *flags, "kernel.cu", "-o", f"{name}.fatbin"]
        subprocess.run(fatbin, cwd=folder, check=True)
        embed = f'.section .nv_fatbin,"a"\n.incbin "{name}.fatbin"\n.section .note.GNU-stack,""\n'
        link = ["cc", "-shared", "-xassembler", "-", "-o", f"{name}.so"]
        subprocess.run(link, input=embed, text=True, cwd=folder, check=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", DRIVER], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def shipping(plain, stub_host, toolkit, libraries):
    """Makes the project build these libraries, whatever archs it is asked for."""
    make_torch(stub_host.site, cuda=toolkit.version.rpartition(".")[0])
    plain.environ |= {"LD_LIBRARY_PATH": str(libraries), "CUDA_HOME": str(toolkit.root)}
    plain.write("kernel.cu", "")

    def ship(*names):
        lines = [f"FLAGS = '-gencode=arch={GENCODES[name][0]}'" for name in names]
        lines += [f"shutil.copy('{libraries}/{name}.so', 'demo')" for name in names]
        plain.write(
            "setup.py", "\n".join(["import shutil, setuptools", *lines, "setuptools.setup()"])
        )
        return plain

    return ship


@pytest.mark.parametrize(
    ("name", "runs_on"),
    [
        ("hopper", [90]),
        ("turing", [75]),
        ("portable", [80, 86, 89, 90, 100, 103, 120]),
        ("family", [86, 89, 100, 103]),
    ],
)
def test_the_cards_that_each_kind_of_target_runs_on(libraries, name, runs_on):
    (targets,) = embedded_targets(libraries / f"{name}.so")
    cards = (70, 75, 80, 86, 89, 90, 100, 103, 120)
    assert [c for c in cards if any(t.runs_on(divmod(c, 10)) for t in targets)] == runs_on


def test_the_empty_cubin_that_nvcc_links_in_is_no_code(libraries, toolkit, tmp_path):
    nvcc = [toolkit.nvcc, "-Xcompiler=-fPIC"]
    source, library = libraries / "kernel.cu", tmp_path / "linked.so"
    flags = ["-gencode=arch=compute_90,code=sm_90", "-c", source, "-o", tmp_path / "kernel.o"]
    subprocess.run([*nvcc, *flags], check=True)
    folders = [f"-L{folder}" for folder in toolkit.library_dirs]
    subprocess.run([*nvcc, *folders, "-shared", tmp_path / "kernel.o", "-o", library], check=True)
    assert [list(map(str, targets)) for targets in embedded_targets(library)] == [["sm_90"]]


def test_a_card_with_no_code_is_an_error_and_a_library_for_one_card_a_warning(shipping):
    repo = shipping("hopper")
    assert "cannot run on the Small (sm_75)" in repo.ok("build", STAND_IN_CARDS="mixed")
    said = repo.fails("test_gpu", STAND_IN_CARDS="mixed")
    assert "nothing that was built can run on the Small (sm_75)" in said
    assert "demo/hopper.so: sm_90a" in said
    assert "setup.py:2" in said
    assert "add -gencode=arch=compute_75,code=sm_75" in said
    said = shipping("hopper", "turing").ok("build", STAND_IN_CARDS="mixed")
    assert "demo/hopper.so cannot run on the Small (sm_75)" in said
    assert "demo/turing.so cannot run on the Big (sm_90)" in said


def test_ptx_covers_a_card_only_if_the_driver_is_as_new_as_nvcc(shipping, toolkit, tmp_path):
    major = int(toolkit.version.partition(".")[0])
    nvcc = tmp_path / "newer/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    banner = f'[ "$1" = --version ] && echo V{major}.9.1'
    nvcc.write_text(f'#!/bin/sh\n{banner} || exec {toolkit.nvcc} "$@"\n')
    nvcc.chmod(0o755)
    repo = shipping("portable")
    repo.environ["CUDA_HOME"] = str(nvcc.parents[1])
    said = repo.fails("test_gpu", STAND_IN_CUDA=major * 1000)
    assert "nothing that was built can run on the Big (sm_90)" in said
    assert f"for CUDA {major}.0, cannot compile PTX from nvcc {major}.9.1" in said
    assert "or use a newer driver" in said
    said = repo.run("test_gpu", STAND_IN_CUDA=major * 1000 + 90).stderr
    assert "the suite on" in said


def test_a_library_that_cannot_be_read_may_be_the_one_for_this_card(shipping, libraries):
    whole = (libraries / "hopper.fatbin").read_bytes()
    content = (libraries / "hopper.so").read_bytes()
    endless = whole[:8] + b"\xff" * 7 + whole[15:]  # The size in its header.
    repo = shipping("turing")
    (repo.folder.parent / "unread.so").write_bytes(content.replace(whole, endless))
    repo.replace(
        "setup.py", "setuptools.setup", "shutil.copy('../unread.so', 'demo')\nsetuptools.setup"
    )
    said = repo.run("test_gpu").stderr
    assert "cannot tell which GPUs unread.so runs on" in said
    assert "the suite on" in said
