"""Mistakes that a real GPU would let pass, or hang on."""

import ctypes
import subprocess
import sys

import pytest
import torch
from buggy import ops
from torch.utils.cpp_extension import load


@pytest.mark.parametrize("kernel", ["racing", "skipping_barrier", "endless"])
def test_kernel(kernel):
    ops.guarded(torch.zeros(64, device="cuda"), kernel)
    torch.cuda.synchronize()


def test_nothing_waits_for_an_endless_kernel():
    ops.guarded(torch.zeros(64, device="cuda"), "endless")


def test_unwritten():
    ops.guarded(torch.empty(64, device="cuda"), "add_one")


def test_default_stream_beside_the_tests_own():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(64, device="cuda")
        torch.cuda.synchronize()
        ops.on_default_stream(x)


def test_leak():
    ops.leaking(torch.zeros(64, device="cuda"))


def test_refusing():
    ops.refusing(torch.zeros(64, device="cuda"))


def test_late_request_for_calls(request):
    request.getfixturevalue("mock_cuda_calls")


def test_child_leaks():
    code = "import buggy, torch; buggy.ops.leaking(torch.zeros(1, device='cuda'))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compiled_at_run_time(tmp_path):
    source = tmp_path / "late.cu"
    source.write_text(
        "__global__ void late(float* x) { *x = 1; }\n"
        "__global__ void late_and_idle(float* x) { *x = 2; }\n"
        'extern "C" void run(float* x) { late<<<1, 1>>>(x); }\n'
    )
    file = load("late", [str(source)], build_directory=str(tmp_path), is_python_module=False)
    x = torch.zeros(1, device="cuda")
    with torch.cuda.device(x.device):
        ctypes.CDLL(file).run(ctypes.c_void_p(x.data_ptr()))
