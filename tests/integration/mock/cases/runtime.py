"""Runs with an a100 as cuda:0 and a t4 as cuda:1."""

import ctypes
import math

import pytest
from cuda_calls import cudart, fill, floats, handle_from, kernels, launch, read

from gpubuild.plugin.mock import device_activity


@pytest.fixture(autouse=True)
def first_device():
    cudart.cudaSetDevice(0)


def test_ok_kernel_on_a_stream():
    out, stream = floats(300), handle_from(cudart.cudaStreamCreate)
    before = device_activity()
    fill(out, 299, 7, stream)
    assert device_activity() == before + 1
    *written, unwritten = read(out, 300)
    assert written == [7] * 299
    assert math.isnan(unwritten)


@pytest.mark.parametrize("allocate", ["cudaMallocManaged", "cudaMallocHost"])
def test_ok_memory_that_both_sides_touch(allocate):
    out = floats(2, getattr(cudart, allocate))
    fill(out, 2, 3)
    assert ctypes.cast(out, ctypes.POINTER(ctypes.c_float))[:2] == [3, 3]


def test_ok_memory_is_counted_and_runs_out():
    def free_bytes():
        free = ctypes.c_size_t()
        cudart.cudaMemGetInfo(ctypes.byref(free), None)
        return free.value

    before = free_bytes()
    most = floats(before // 4 - 1)
    assert free_bytes() == 4
    assert cudart.cudaMalloc(ctypes.byref(ctypes.c_void_p()), 8) == 2
    assert [cudart.cudaGetLastError(), cudart.cudaGetLastError()] == [2, 0]
    cudart.cudaFree(most)
    assert free_bytes() == before


def test_ok_variables_keep_their_initial_values_on_each_device():
    assert kernels.total_after_replacing_second_entry(100) == 5 + 140
    assert kernels.total_after_replacing_second_entry(0) == 5 + 140 + 40
    cudart.cudaSetDevice(1)
    assert kernels.total_after_replacing_second_entry(1) == 5 + 41


def test_ok_peer_access():
    out = floats(1)
    cudart.cudaSetDevice(1)
    assert cudart.cudaDeviceEnablePeerAccess(0, 0) == 0
    fill(out, 1)
    assert cudart.cudaDeviceDisablePeerAccess(0) == 0
    assert read(out, 1) == [1]


def test_ok_function_attributes():
    assert kernels.ptx_version() == 75
    assert [kernels.resident_blocks(256, 0), kernels.resident_blocks(32, 40_000)] == [8, 4]


def test_ok_per_thread_default_stream_calls():
    out = floats(1)
    assert cudart.cudaMemset_ptds(out, 0, ctypes.c_size_t(4)) == 0
    assert read(out, 1) == [0]


def test_ok_launches_at_the_limits():
    assert launch(grid=(1, 65535, 1)) == launch(grid=(1, 1, 65535)) == 0
    assert launch(block=(1024, 1, 1)) == launch(shared=48 * 1024) == 0


@pytest.mark.parametrize("by_attribute", [0, 1])
def test_ok_cooperative_launch_that_fills_the_card(by_attribute):
    assert kernels.idle_together(108 * 2, 1024, by_attribute) == 0


@pytest.mark.parametrize("by_attribute", [0, 1])
def test_cooperative_launch(by_attribute):
    kernels.idle_together(108 * 2 + 1, 1024, by_attribute)


def test_empty_grid():
    fill(None, 0)


def test_grid_y():
    launch(grid=(2**31 - 1, 65536, 1))


def test_block_x():
    launch(block=(1025, 1, 1))


def test_block_threads():
    launch(block=(32, 32, 2))


def test_launch_bounds():
    kernels.bounded(65)


def test_shared_without_opting_in():
    launch(shared=70_144)


def test_ok_shared_after_opting_in():
    assert kernels.allow_shared(70_144) == launch(shared=70_144) == 0


def test_shared_beyond_the_card():
    cudart.cudaSetDevice(1)
    kernels.allow_shared(70_144)


def test_static_plus_dynamic_shared():
    kernels.with_static_shared(floats(1), 48 * 1024)


def test_overrun():
    out, _neighbour = floats(128), floats(128)
    fill(out, 129)


def test_use_after_free():
    out = floats(4)
    cudart.cudaFree(out)
    fill(out, 4)


def test_double_free():
    out = floats(4)
    cudart.cudaFree(out)
    cudart.cudaFree(out)


def test_misaligned():
    fill(ctypes.c_void_p(floats(4).value + 2), 1)


def test_other_devices_pointer():
    out = floats(4)
    cudart.cudaSetDevice(1)
    fill(out, 4)


def test_other_devices_stream():
    stream = handle_from(cudart.cudaStreamCreate)
    cudart.cudaSetDevice(1)
    fill(floats(1), 1, stream=stream)


def test_destroyed_stream():
    stream = handle_from(cudart.cudaStreamCreate)
    cudart.cudaStreamDestroy(stream)
    fill(floats(1), 1, stream=stream)


def test_host_pointer_in_kernel():
    fill((ctypes.c_float * 4)(), 4)


@pytest.mark.parametrize("time", [1, 2])
def test_device_pointer_on_host(time):
    ctypes.string_at(floats(4), 4)


def test_copy_past_the_end():
    read(floats(4), 5)


def test_trap():
    kernels.trap()


def test_unknown_initial_value():
    assert kernels.read_unused_variable() == 7


def test_missing_runtime_function():
    cudart.cudaGraphCreate(None, 0)


def test_missing_driver_function():
    ctypes.CDLL("libcuda.so.1").cuMemAddressReserve()


def test_missing_nvml_function():
    ctypes.CDLL("libnvidia-ml.so.1").nvmlDeviceGetTemperature()


def test_ok_no_error_is_left_over():
    assert cudart.cudaDeviceSynchronize() == cudart.cudaGetLastError() == 0
