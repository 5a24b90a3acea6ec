"""Calls through function pointers."""

from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Status, Stopped

SOURCE = Path(__file__).parent / "cuda" / "pointers.cu"


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


def test_a_table_of_functions(module, device):
    device.launch(module["call_from_table"], 1, 2, out := np.zeros(2, np.int32))
    assert out.tolist() == [13, 42]


def test_a_null_pointer_is_a_fault(module, device):
    with pytest.raises(Stopped, match="0x0, which is no device function") as stopped:
        device.launch(module["call_from_table"], 1, 3, np.zeros(3, np.int32))
    assert (stopped.value.status, stopped.value.thread) == (Status.TRAP, (2, 0, 0))


def test_a_pointer_that_another_kernel_stored(module, device):
    slot, out = np.zeros(1, np.uint64), np.zeros(1, np.int32)
    device.launch(module["store_pointer"], 1, 1, slot)
    device.launch(module["call_stored"], 1, 1, slot, out)
    assert out[0] == -1


def test_a_function_that_the_module_lacks_needs_a_real_gpu(module, device):
    slot = np.zeros(1, np.uint64)
    device.launch(module["store_pointer"], 1, 1, slot)
    with pytest.raises(Stopped) as stopped:
        device.launch(module["call_stored"], 1, 1, slot ^ np.uint64(16), np.zeros(1, np.int32))
    assert stopped.value.status == Status.UNSUPPORTED


def test_virtual_calls_on_objects_that_another_kernel_made(module, device):
    memory, out = np.zeros(32, np.uint8), np.zeros(2, np.float32)
    device.launch(module["make_shapes"], 1, 1, memory)
    device.launch(module["measure_shapes"], 1, 2, memory, out)
    assert out.tolist() == [9, 4.5]
