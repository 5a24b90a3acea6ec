"""Races in shared memory are found whatever the schedule, and ordered code runs clean."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Status, marked_line

SOURCE = Path(__file__).parent / "cuda" / "races.cu"
line = partial(marked_line, SOURCE)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


def ints(count=66):
    return np.zeros(count, np.int32)


def races(faults):
    assert all(fault.status == Status.RACE for fault in faults)
    return sorted({fault.location for fault in faults})


def test_a_race_that_gives_the_right_values_names_both_accesses(faults_of):
    out = ints()
    out[65] = 64
    (race,) = faults_of("pass_on", 3, 64, out, 0)
    assert out[:64].tolist() == [0, *range(63)]
    assert (race.status, race.location, race.thread) == (Status.RACE, line("read"), (1, 0, 0))
    assert race.what == (
        "no barrier separates two uses of shared memory (byte 0 of `tile`): a 4-byte write by "
        f"thread (0, 0, 0) at {Path(line('write')).name}, and a 4-byte read"
    )


def test_races_are_not_looked_for_unless_strict(module, device):
    device.launch(module["no_barrier_at_all"], 1, 32, out := ints())
    assert out[31] == 1


@pytest.mark.parametrize("group", [16, 32, 64])
@pytest.mark.parametrize(("how", "reach"), [(2, 16), (1, 32), (3, 64)])
def test_synchronization_orders_only_its_members(faults_of, how, reach, group):
    out = ints()
    out[65] = group
    assert races(faults_of("pass_on", 2, 64, out, how)) == [line("read")] * (group > reach)


def test_reading_too_early_is_one_race_and_no_unwritten_read(faults_of):
    assert races(faults_of("no_barrier_at_all", 2, 32, ints())) == [line("reversed")]


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_tile_is_overwritten_too_early_with_equal_values(faults_of, rounds):
    faults = faults_of("reuse_tile", 2, 64, np.ones(64, np.float32), ints(), rounds)
    assert races(faults) == [line("reused")] * (rounds > 1)


@pytest.mark.parametrize("writer", [0, 31, 32, 63])
def test_a_write_races_with_any_of_many_readers(faults_of, writer):
    assert races(faults_of("overwrite_broadcast", 1, 64, ints(), writer)) == [line("overwrite")]
    assert faults_of("overwrite_broadcast", 1, 32, ints(), writer) == []


def test_a_warp_does_not_run_in_step(faults_of):
    assert races(faults_of("sum_in_step", 1, 32, ints())) == [line("in step")]


@pytest.mark.parametrize(
    ("step", "wait", "places"), [(0, 1, []), (1, 1, ["flag"]), (0, 0, ["flag read"])]
)
def test_threads_may_store_the_same_value(faults_of, step, wait, places):
    assert races(faults_of("set_flag", 2, 64, ints(), step, wait)) == [*map(line, places)]


def test_a_thread_may_read_back_what_all_store(faults_of):
    assert faults_of("everyone_stores_it", 2, 64, ints(), 1) == []


@pytest.mark.parametrize("wide_read", [0, 1])
def test_neighbouring_bytes_are_separate(faults_of, wide_read):
    assert races(faults_of("neighbours", 2, 64, ints(), wide_read)) == [line("wide")] * wide_read


def test_atomics_and_the_peeks_before_them_do_not_race(faults_of):
    out = ints()
    assert faults_of("count", 2, 64, out, 1) == []
    assert out[:3].tolist() == [64, 63, 64]
    assert races(faults_of("count", 1, 64, out, 0)) == [line("total")]


@pytest.mark.parametrize("how", range(4), ids=["no fence", "volatile", "atomic", "release"])
def test_a_flag_hands_data_over_after_a_fence(faults_of, how):
    out = ints()
    assert len(races(faults_of("hand_off", 2, 64, out, how))) == (how == 0)
    assert out[:32].tolist() == list(range(32))


def test_a_lock_orders_its_holders(faults_of):
    out = ints()
    assert faults_of("locked_sum", 2, 70, out) == []
    assert out[0] == sum(range(70))


@pytest.mark.parametrize("reader", [0, 2, 3])
def test_named_barriers_order_their_warps_in_a_chain(faults_of, reader):
    assert races(faults_of("relay", 2, 128, ints(), reader)) == [line("relay")] * (reader == 3)


def test_a_shuffle_orders_its_lanes(faults_of):
    out = np.ones(1024, np.float32)
    assert faults_of("block_sum", 1, 1024, out) == []
    assert set(out) == {1024}
