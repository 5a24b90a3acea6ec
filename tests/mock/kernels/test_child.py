"""The command that the runtime starts, and its cache."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gpubuild.machine.gpus.fatbin import read_fatbin
from gpubuild.mock.ptx.images import ptx_for, ptx_text
from gpubuild.mock.ptx.machine_code import Resources, resources_of
from support.kernel_harness import load_kernel

KERNEL = 'extern "C" __global__ void arch(int* out) { *out = __CUDA_ARCH__; }\n'


def gencode(*targets):
    return [f"-gencode=arch=compute_{target},code=compute_{target}" for target in targets]


@pytest.fixture(scope="module")
def build(nvcc, tmp_path_factory):
    source = tmp_path_factory.mktemp("child") / "arch.cu"

    def compile_text(*flags, text=KERNEL):
        source.write_text(text)
        return nvcc(source, *flags)

    return compile_text


@pytest.fixture(scope="module")
def two_targets(build):
    return build(*gencode(80, 90), "-gencode=arch=compute_90,code=sm_90")


@pytest.fixture(scope="module")
def child(compiler, tmp_path_factory):
    shared_cache = tmp_path_factory.mktemp("cache with spaces")

    def run(file, **options):
        defaults = {"offset": 0, "kernel": "arch", "arch": 90, "compiler": compiler}
        options = {"fatbin": file, "cache-dir": shared_cache, **defaults, **options}
        command = [sys.executable, "-m", "gpubuild.mock.ptx"]
        command += [f"--{name}={value}" for name, value in options.items()]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def library_of(finished):
    assert finished.returncode == 0, finished.stderr
    return Path(finished.stdout.splitlines()[1])


@pytest.mark.parametrize(("arch", "expected"), [(89, 800), (90, 900), (100, 900)])
def test_the_newest_usable_ptx_runs(child, two_targets, device, arch, expected):
    out = np.zeros(1, np.int32)
    device.launch(load_kernel(library_of(child(two_targets, arch=arch))), 1, 1, out)
    assert out[0] == expected


@pytest.mark.parametrize("arch", [75, 90, 100])
def test_registers_are_those_that_ptxas_reports(build, capfd, arch):
    hungry = """
        template <int N> __global__ void hungry(volatile float* x) {
          float kept[N];
          for (int i = 0; i < N; ++i) kept[i] = x[i];
          for (int i = 0; i < N; ++i) x[i] = kept[N - 1 - i];
        }
        template __global__ void hungry<9>(volatile float*);
        template __global__ void hungry<100>(volatile float*);
    """
    flags = f"-gencode=arch=compute_{arch},code=sm_{arch}", "-Xptxas=-v", "--compress-mode=size"
    fatbin = build(*flags, text=hungry)
    form = r"properties for (\w+)\s+(\d+) bytes stack.*?Used (\d+) registers"
    reported = re.findall(form, capfd.readouterr().err, re.DOTALL)
    assert len(reported) == 2
    for kernel, local_bytes, registers in reported:
        assert resources_of(kernel, arch, fatbin) == Resources(int(registers), int(local_bytes))
        assert resources_of(kernel, 80, fatbin) == Resources(0, 0)


def test_fatbin_inside_another_file(child, two_targets, tmp_path):
    host = tmp_path / "extension.so"
    host.write_bytes(bytes(1000) + two_targets.read_bytes() + b"more")
    assert library_of(child(host, offset=1000)) == library_of(child(two_targets))


def test_a_change_to_another_kernel_compiles_nothing(child, build, two_targets):
    library = library_of(child(two_targets))
    made = library.stat().st_mtime_ns
    grown = build(*gencode(90), text=KERNEL + "__global__ void other(int* out) { *out = 1; }")
    assert library_of(child(grown)) == library
    assert library.stat().st_mtime_ns == made


def test_workers_share_one_library_and_replace_what_a_kill_left(child, two_targets):
    library = library_of(child(two_targets))
    shutil.rmtree(library.parent)
    library.parent.mkdir()
    (library.parent / "draft.so").write_text("half written")
    with ThreadPoolExecutor(3) as pool:
        assert set(map(library_of, pool.map(child, [two_targets] * 3))) == {library}
    assert load_kernel(library).max_threads == 0


def test_newer_ptx_needs_another_card(child, two_targets):
    finished = child(two_targets, arch=75)
    assert finished.returncode == 3
    (reason,) = finished.stdout.splitlines()
    assert "compute_80, compute_90" in reason
    assert "mock.gpus" in reason


def test_machine_code_alone_needs_a_real_gpu(child, build):
    finished = child(build("-gencode=arch=compute_90,code=sm_90"))
    assert finished.returncode == 3
    assert "code=compute_90" in finished.stdout


def test_unknown_kernel(child, two_targets):
    finished = child(two_targets, kernel="absent")
    assert finished.returncode == 3
    assert "no kernel absent" in finished.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": 4}, "no fatbin at byte 4"),
        ({"compiler": "no-such-c++"}, "cannot run no-such-c++"),
        ({"compiler": "false"}, "cannot compile"),
    ],
)
def test_errors_are_not_blamed_on_the_missing_gpu(child, two_targets, options, message):
    finished = child(two_targets, **options)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert message in finished.stderr
    assert "Traceback" not in finished.stderr


def test_targets_with_a_suffix_are_told_apart(build):
    images = read_fatbin(build(*gencode("90a", "100f"))).images
    assert sorted(str(image.target) for image in images) == ["compute_100f", "compute_90a"]


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_every_compression_mode(build, mode):
    (image,) = ptx_for(90, build(*gencode(90), f"--compress-mode={mode}"))
    assert b".entry arch(" in ptx_text(image)


def test_the_compiler_keeps_its_wrapper_and_options(child, two_targets, compiler):
    finished = child(two_targets, compiler=f"env {compiler} -include 'no such header.h'")
    assert finished.returncode == 1
    assert "no such header.h" in finished.stderr
