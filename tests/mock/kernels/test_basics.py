"""Threads, parameters, state spaces, calls and variables."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.kernel_harness import Device, Status, Stopped


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("basics.cu")


@pytest.fixture(scope="module", params=["optimized", "debug", "blackwell"])
def any_module(request, module, build_module):
    """-G inlines nothing, and from compute_100 on a newer compiler writes the PTX."""
    if request.param == "blackwell":
        return build_module("basics.cu", arch=100)
    return module if request.param == "optimized" else build_module("basics.cu", "-G")


def test_elementwise_kernel_looks_up_each_array_once_per_instruction(module, device):
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    device.launch(module["axpy"], 8, 128, 1000, np.float32(0.5), x, y)
    assert_array_equal(y, 1 + 0.5 * x)
    assert device.span_lookups == 3


def test_every_thread_of_a_3d_grid_runs(module, device):
    out = np.zeros((2, 3, 4, 3, 2, 5, 6), np.uint32)
    device.launch(module["coordinates"], (4, 3, 2), (5, 2, 3), out)
    expected = np.moveaxis(np.indices(out.shape[:-1])[[2, 1, 0, 5, 4, 3]], 0, -1)
    assert_array_equal(out, expected)


def test_struct_parameter(any_module, device):
    out = np.zeros(5)
    layout = np.dtype([("offsets", "i1", 5), ("scale", "f8"), ("out", "u8")], align=True)
    arguments = np.array(([1, -2, 3, -128, 127], 0.25, device.address_of(out)), layout)[()]
    device.launch(any_module["struct_parameter"], 1, 5, np.int16(-3), arguments)
    assert_array_equal(out, arguments["offsets"] * 0.25 - 3)


def test_vector_loads_and_stores(module, device):
    source = np.arange(32, dtype=np.float32).reshape(8, 4) ** 2
    out, letters = np.zeros((8, 2)), np.arange(224, 256, dtype=np.uint8).reshape(8, 4)
    reversed_letters = letters[:, ::-1].copy()
    device.launch(module["vectors"], 1, 8, source, out, letters)
    assert_array_equal(out.T, [source[:, 0] + source[:, 1], source[:, 2] - source[:, 3]])
    assert_array_equal(letters, reversed_letters)


def test_local_memory(any_module, device):
    rows = np.random.default_rng(0).integers(-99, 99, (40, 16), dtype=np.int32)
    expected = np.sort(rows)
    device.launch(any_module["sort_rows"], 1, 40, rows, 16)
    assert_array_equal(rows, expected)


def test_one_instruction_reaches_every_space_through_generic_pointers(any_module, device):
    out = np.zeros((4, 6), np.int32)
    device.launch(any_module["generic_pointers"], 1, 4, out)
    assert out.tolist() == [[i, 200 + i, 100 + i, 1, 2, 4] for i in range(4)]


def test_recursion_with_struct_arguments(any_module, device):
    out = np.zeros(3, np.int64)
    device.launch(any_module["recursion"], 1, 3, out, 49, 1)
    assert out.tolist() == [12586269025, 20365011074, 32951280099]


def test_runaway_recursion_does_not_overflow_the_stack(module, device):
    with pytest.raises(Stopped, match="recursion") as stopped:
        device.launch(module["recursion"], 1, 1, np.zeros(1, np.int64), 10**8, 0)
    assert stopped.value.status == Status.UNSUPPORTED


def test_variables_start_with_their_initial_values_and_persist(module, device):
    out = np.zeros(4, np.float32)
    for _ in range(2):
        device.launch(module["variables"], 1, 4, out)
    assert out.tolist() == [-1.5, -4, 1, -2]
    assert device.variables["never_set"].view(np.int32).tolist() == [0, 11 + 12]


def test_printf(module, device, capfd):
    device.launch(module["print"], 1, 2, np.int64(0xABC << 32), np.float64(3.14159))
    assert capfd.readouterr().out.splitlines() == [
        f"{thread}| 3.14|ab  |  c|abc00000000|z|%| -7|1" for thread in range(2)
    ]


def test_kernel_describes_its_limits(module):
    bounded, plain = module["bounded"], module["axpy"]
    assert (bounded.static_shared_bytes, bounded.max_threads) == (33 * 8, 96)
    assert (plain.static_shared_bytes, plain.max_threads) == (0, 0)
    assert list(plain.required_threads) == [0, 0, 0]


def test_host_threads_can_run_one_kernel_at_once(module):
    kernel = module["bounded"]

    def swap_pairs(seed):
        values = np.random.default_rng(seed).random(32)
        expected = values.reshape(-1, 2)[:, ::-1].flatten()
        Device().launch(kernel, 2001, 32, values)
        return np.array_equal(values, expected)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(swap_pairs, range(16)))
