"""Races in global memory are found in any order of blocks, and ordered code runs clean."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Access, Status, marked_line

SOURCE = Path(__file__).parent / "cuda" / "global_races.cu"
line = partial(marked_line, SOURCE)
NO_FENCE, BLOCK_FENCE, DEVICE_FENCE, RELEASE = range(4)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


@pytest.fixture(params=[0, 1, 2], ids="seed {}".format)
def races(faults_of, request):
    def launch(*arguments, **options):
        faults = faults_of(*arguments, seed=request.param, timeout=20, **options)
        assert all(fault.status == Status.RACE for fault in faults)
        return sorted({fault.location for fault in faults})

    return launch


def ints(count=1):
    return np.zeros(count, np.int32)


def test_a_race_that_gives_the_right_sum_names_both_accesses(faults_of, device):
    total = ints()
    race, *_ = faults_of("add_up", 4, 64, np.ones(256, np.int32), total, 0)
    assert total[0] == 256
    assert (race.status, race.location) == (Status.RACE, line("sum"))
    assert (race.block, race.thread, race.address) == (
        (0, 0, 0),
        (0, 0, 0),
        device.address_of(total),
    )
    assert race.what == (
        "nothing orders two uses of global memory: a 4-byte read by block (0, 0, 0), "
        f"thread (1, 0, 0) at {Path(line('sum')).name}, and a 4-byte write"
    )


def test_atomics_need_a_scope_that_reaches_each_other(races, device):
    assert races("add_up", 4, 64, ints(256), ints(), 1) == []
    assert races("add_up", 1, 64, ints(256), ints(), 2) == []
    assert races("add_up", 2, 64, ints(256), ints(), 2) == [line("narrow")]
    assert device.faults[0].what.startswith("a scope of one block does not cover")


@pytest.mark.parametrize("reach", [0, 1, 64, 1024, 40_959])
def test_in_place_is_a_race_unless_each_thread_keeps_to_its_element(races, reach):
    values, out = ints(81_920), ints(40_960)
    assert races("shift", 640, 64, values, out, reach) == []
    assert races("shift", 640, 64, values, values, reach) == [line("shift write")] * (reach > 0)
    if not reach:
        assert out.all()
        assert values.tolist() == [1] * 40_960 + [0] * 40_960


@pytest.mark.parametrize("place", [0, 5000, 8190, 8191])
def test_one_write_after_all_the_reads(races, place):
    assert races("write_last", 128, 64, ints(8192), ints(8192), place) == [line("last")] * (
        place != 8191
    )


def test_a_write_through_a_pointer_that_is_no_argument(races, device):
    values, other = ints(64), ints()
    for target, expected in ((other, []), (values, [line("table")])):
        table = np.array([device.address_of(target), device.address_of(ints(64))], np.uint64)
        assert races("write_through_a_table", 2, 32, values, table) == expected


@pytest.mark.parametrize("partner", [1, 32, 64])
@pytest.mark.parametrize(("how", "reach"), [(0, 1), (1, 32), (2, 64)])
def test_a_barrier_orders_only_its_members(races, how, reach, partner):
    found = races("pass_on", 2, 64, ints(128), ints(128), partner, how)
    assert found == [line("passed")] * (partner >= reach)


def test_threads_may_store_the_same_value_and_read_it_back(races):
    assert races("store_alike", 3, 64, ints(), ints(192), -1, -1) == []
    assert line("alike") in races("store_alike", 3, 64, ints(), ints(192), 100, -1)
    assert races("store_alike", 3, 64, ints(), ints(192), -1, 100) == [line("read back")]


@pytest.mark.parametrize("count", [64, 3 << 20], ids=["small", "long out of use"])
def test_neighbouring_bytes_are_separate(races, count):
    arguments = 1, 2, np.zeros(count, np.int8), ints(), 2, count
    assert races("bytes_then_word", *arguments, 3) == [line("word")]
    if count == 64:
        assert races("bytes_then_word", *arguments, -1) == []


@pytest.mark.parametrize("reader", [32, 64])
@pytest.mark.parametrize("scope", [NO_FENCE, BLOCK_FENCE, DEVICE_FENCE, RELEASE])
def test_a_flag_hands_over_as_far_as_its_fence_reaches(races, scope, reader):
    is_racy = scope == NO_FENCE or (scope == BLOCK_FENCE and reader == 64)
    found = races("hand_off", 2, 64, ints(), ints(), out := ints(), reader, scope, 0)
    assert (found, out[0]) == ([line("handed")] * is_racy, 7)


def test_a_write_after_the_fence_is_not_handed_over(races):
    found = races("hand_off", 2, 64, ints(), ints(), ints(), 64, DEVICE_FENCE, 1)
    assert found in ([line("handed")], [line("late")])


@pytest.mark.parametrize("scope", [NO_FENCE, BLOCK_FENCE, DEVICE_FENCE])
def test_the_last_block_sums_up(races, scope):
    found = races("last_block_sums", 300, 64, ints(19_200), ints(), out := ints(), scope)
    assert (found, out[0]) == ([line("partial")] * (scope != DEVICE_FENCE), 300 * 65)


@pytest.mark.parametrize("kinds", [1, 7])
def test_a_lock_orders_its_holders(races, kinds):
    assert races("locked_sum", 40, 64, ints(7), totals := ints(7), kinds, -1, 0, 0) == []
    assert totals.sum() == 40 * 64


@pytest.mark.parametrize("scope", [NO_FENCE, BLOCK_FENCE])
def test_a_lock_needs_both_its_fences_whoever_comes_first(races, scope):
    for careless in range(3):
        found = races("locked_sum", 3, 1, ints(), ints(), 1, careless, scope, DEVICE_FENCE)
        assert found == [line("locked")]
    found = [races("locked_sum", 3, 1, ints(), ints(), 1, n, DEVICE_FENCE, scope) for n in range(3)]
    assert found.count([line("locked")]) >= 2


def test_a_claim_that_is_never_given_back_is_no_lock(races):
    assert races("claim_and_publish", 3, 64, ints(), ints(), out := ints(192)) == []
    assert set(out) == {5}


@pytest.mark.parametrize("syncs", [1, 2])
def test_grid_sync(races, syncs):
    found = races("rotate", 9, 64, np.arange(576, dtype=np.int32), 5, syncs, cooperative=True)
    assert found == [line("rotated")] * (syncs == 1)


@pytest.mark.parametrize("reach", [0, 3, 1500])
def test_the_runtime_is_told_the_exact_bytes_of_each_line(races, device, reach):
    values, out = ints(80_000), ints(80_000)
    races("shift", 1111, 70, values, out, reach)
    for array, access, start, place in (
        (values, Access.READ, reach, "shift read"),
        (out, Access.WRITE, 0, "shift write"),
    ):
        expected = np.zeros(array.nbytes, int)
        expected[4 * start : 4 * (start + 77_770)] = int(line(place).rpartition(":")[2])
        np.testing.assert_array_equal(device.bytes_used(array, access), expected)
    assert len(device.uses) == 2


def test_the_runtime_is_told_of_gaps_and_of_atomics(faults_of, device):
    data = np.zeros(100_000, np.int8)
    faults_of("bytes_then_word", 1, 2, data, ints(), 5, len(data), -1)
    written = device.bytes_used(data, Access.WRITE) > 0
    np.testing.assert_array_equal(written, np.arange(len(data)) % 5 < 2)
    faults_of("add_up", 1, 32, ints(32), total := ints(2), 1)
    assert (device.bytes_used(total, Access.ATOMIC) > 0).tolist() == [True] * 4 + [False] * 4
