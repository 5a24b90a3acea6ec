"""A value that nothing has written is a fault when it is used, and not when it is only read."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Status, marked_line

SOURCE = Path(__file__).parent / "cuda" / "unwritten.cu"
line = partial(marked_line, SOURCE)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


def places(faults):
    assert all(fault.status == Status.UNWRITTEN_READ for fault in faults)
    return [fault.location for fault in faults]


@pytest.mark.parametrize(
    ("how", "use"), [*enumerate(["arithmetic", "address", "branch", "operand", "copy"])]
)
def test_each_kind_of_use(faults_of, device, how, use):
    values = device.empty(8, np.int32)
    (fault,) = faults_of("use", 2, 8, values, np.zeros(16, np.int32), how)
    assert (fault.status, fault.location) == (Status.UNWRITTEN_READ, line("read"))
    assert fault.address == device.address_of(values)
    assert fault.what == (
        f"a value that nothing has written is used at {Path(line(use)).name}, "
        "after a 4-byte read from global memory"
    )


def test_minus_one_is_a_value_like_any_other(faults_of, device):
    values, out = device.empty(8, np.int32), np.zeros(8, np.int32)
    faults_of("fill", 1, 7, values, -1)
    assert faults_of("use", 1, 7, values, out, 0) == []
    assert [fault.thread for fault in faults_of("use", 1, 8, values, out, 0)] == [(7, 0, 0)]


def test_a_copied_gap_stays_unwritten(faults_of, device):
    values, copy = device.empty(2, np.int32), device.empty(4, np.int32)
    faults_of("fill", 1, 1, values, 5)
    faults_of("fill", 1, 4, copy, 6)
    assert faults_of("use", 1, 2, values, copy, 4) == []
    faults = faults_of("use", 1, 4, copy, np.zeros(4, np.int32), 0)
    assert [fault.thread for fault in faults] == [(2, 0, 0)]


@pytest.mark.parametrize("exchange", [0, 1])
def test_accumulating_into_fresh_memory(faults_of, device, exchange):
    faults = faults_of("accumulate", 1, 4, device.empty(1, np.float32), exchange)
    assert places(faults) == [line("atomic")] * (not exchange)


@pytest.mark.parametrize("stored", [40, 41])
def test_rubbish_in_a_partial_tile_matters_only_if_it_is_kept(faults_of, stored):
    values, out = np.ones((2, 64), np.float32)
    faults = faults_of("partial_tile", 2, 64, values, out, 40, stored)
    assert places(faults) == [line("tile")] * (stored > 40)
    assert all("(byte 160 of `tile`)" in fault.what for fault in faults)


def test_a_value_is_followed_through_shared_memory(faults_of, device):
    faults = faults_of("partial_tile", 1, 64, device.empty(64, np.float32), np.ones(64), 64, 1)
    assert places(faults) == [line("staged")]


@pytest.mark.parametrize("guarded", [0, 1])
def test_a_value_is_followed_through_shuffles(faults_of, guarded):
    faults = faults_of("sum_lanes", 1, 32, np.zeros(1, np.float32), 31, guarded)
    assert places(faults) == [line("lanes")] * (not guarded)


@pytest.mark.parametrize("count", [3, 6])
def test_a_value_is_followed_around_a_loop(faults_of, device, count):
    values = device.empty(6, np.float32)
    faults_of("fill", 1, 3, values, 0)
    faults = faults_of("sum_in_a_loop", 1, 2, values, np.zeros(1, np.float32), count)
    assert places(faults) == [line("loop")] * (count > 3)


def test_padding_may_be_copied(faults_of, device):
    items, copy = device.empty(32, np.int32), device.empty(32, np.int32)
    faults_of("make_padded", 1, 8, items)
    assert faults_of("copy_padded", 1, 8, items, copy) == []
    assert copy[1::4].tolist() == list(range(8))[::-1]


@pytest.mark.parametrize("written", [2, 3])
def test_each_element_of_a_vector_counts_by_itself(faults_of, device, written):
    values = device.empty(4, np.int32)
    faults_of("fill", 1, written, values, 1)
    assert len(faults_of("sum_three_of_four", 1, 1, values, np.zeros(1, np.int32))) == 3 - written
