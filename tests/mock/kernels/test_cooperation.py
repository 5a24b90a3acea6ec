"""Shared memory, barriers, warp operations and atomics."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("cooperation.cu")


def mask_of(lanes):
    return sum(1 << lane % 32 for lane in lanes)


def test_tiled_matmul(module, device):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 48, 48)).astype(np.float32)
    c = np.zeros_like(a)
    device.launch(module["tiled_matmul"], (3, 3), (16, 16), a, b, c, 48)
    assert_array_equal(c, a @ b)


@pytest.mark.parametrize("threads", [64, 1024])
def test_reduction_in_dynamic_shared_memory(module, device, threads):
    values = np.random.default_rng(0).integers(-999, 999, (3, threads), dtype=np.int32)
    out = np.zeros(3, np.int32)
    device.launch(module["tree_sum"], 3, threads, values, out, shared_bytes=4 * threads)
    assert_array_equal(out, values.sum(axis=1))


@pytest.mark.parametrize("survivors", [1, 32, 45, 100])
def test_barriers_do_not_count_threads_that_exited(module, device, survivors):
    out = np.zeros((survivors, 4), np.int32)
    device.launch(module["tallies"], 2, 100, out, survivors)
    assert out.tolist() == [[len(range(0, survivors, 3)), 0, 1, 1]] * survivors


def test_named_barriers(module, device):
    out = np.zeros((5, 32), np.int32)
    device.launch(module["pipeline"], 1, 96, out, 5)
    assert_array_equal(out, 100 * np.arange(5)[:, None] + np.arange(32)[::-1])


@pytest.mark.parametrize("width", [2, 8, 32])
@pytest.mark.parametrize("delta", [0, 1, 5, 16, 31])
def test_shuffles(module, device, delta, width):
    out = np.zeros((64, 4))
    device.launch(module["shuffles"], 1, 64, out, delta, width)
    me = np.arange(64)
    first = me - me % width
    sources = [
        first + delta % width,
        np.where(me - delta >= first, me - delta, me),
        np.where(me + delta < first + width, me + delta, me),
        np.where(me ^ delta < first + width, me ^ delta, me),
    ]
    assert_array_equal(out.T, np.array(sources) + 0.1)


def test_a_shuffle_from_a_lane_that_is_not_there_gives_nan(module, device):
    out = np.zeros((20, 4))
    device.launch(module["shuffles"], 1, 20, out, 16, 32)
    assert_array_equal(
        out[:, 2], [16.1, 17.1, 18.1, 19.1] + [np.nan] * 12 + [16.1, 17.1, 18.1, 19.1]
    )


def test_votes_matches_and_reductions(module, device):
    mixed = np.random.default_rng(0).integers(-3, 4, 16)
    values = np.concatenate([mixed, np.full(16, 7), -np.abs(mixed), mixed + 9]).astype(np.int32)
    out = np.zeros((64, 14), np.uint32)
    device.launch(module["votes"], 1, 64, values, out)
    for thread, row in enumerate(out.tolist()):
        lanes = thread // 16 * 16 + np.arange(16)
        group = values[lanes]
        ayes, peers = group > 0, group == values[thread]
        expected = [
            *(mask_of(lanes[ayes]), ayes.any(), ayes.all(), ayes.any() == ayes.all()),
            *(mask_of(lanes[peers]), mask_of(lanes) * peers.all(), peers.all()),
            *(group.sum(), group.min(), group.max(), group.view(np.uint32).max()),
            *(bitwise.reduce(group) for bitwise in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)),
        ]
        assert row == [int(value) % 2**32 for value in expected]


def test_active_mask_divides_and_joins_again(module, device):
    inside, after = np.zeros(40, np.uint32), np.zeros(40, np.uint32)
    device.launch(module["active_lanes"], 1, 40, inside, after)
    assert inside[::3].tolist() == [mask_of(range(0, 32, 3))] * 11 + [mask_of([33, 36, 39])] * 3
    assert after.tolist() == [2**32 - 1] * 32 + [0xFF] * 8


def test_lanes_follow_the_flat_thread_index(module, device):
    out = np.zeros((40, 6), np.uint32)
    device.launch(module["lane_masks"], 1, 40, out)
    for lane, row in zip(np.arange(40) % 32, out.tolist(), strict=True):
        spans = [lane], range(lane), range(lane + 1), range(lane + 1, 32), range(lane, 32)
        assert row == [lane, *map(mask_of, spans)]


def test_integer_atomics(module, device):
    values = np.random.default_rng(0).integers(-(2**20), 2**20, 150, dtype=np.int32)
    out, wide = np.array([0, 0, 0, 0, -1, 0, 0, 0, 0, 0], np.int32), np.zeros(1, np.uint64)
    tickets = np.zeros(150, np.int32)
    device.launch(module["integer_atomics"], 3, 50, values, out, wide, tickets)
    assert out[:9].tolist() == [
        *(values.sum(), values.min(), values.max(), values[values < 0].max()),
        np.bitwise_and.reduce(values | 0xFF0),
        np.bitwise_or.reduce(values & 0xFF0),
        np.bitwise_xor.reduce(values),
        *(150 % 7, -150 % 7),
    ]
    assert wide[0] == 150 << 33
    assert sorted([*tickets, out[9]]) == list(range(151))


def test_float_atomics_flush_subnormals_only_in_global_memory(module, device):
    floats, doubles = np.zeros(5, np.float32), np.ones(1)
    halves, brains = np.zeros(4, np.float16), np.zeros(4, np.uint16)
    device.launch(module["float_atomics"], 1, 64, floats, doubles, halves, brains)
    assert floats.tolist() == [32, 0, 64, 128, 64 * 2.0**-140]
    assert doubles[0] == 1 + 64 * 2.0**-40
    assert halves.tolist() == [64, -128, 0, 16]
    assert (brains.astype(np.uint32) << 16).view(np.float32).tolist() == [64, -128, 0, 16]


@pytest.mark.parametrize("how", range(3), ids=["volatile", "atomic", "fence"])
def test_a_spinning_thread_lets_the_others_run(module, device, how):
    order = np.zeros(71, np.int32)
    device.launch(module["take_turns"], 1, 70, order, how)
    assert order.tolist() == [70, *range(69, -1, -1)]


def test_a_spinning_warp_lets_the_others_run(module, device):
    flag = np.zeros(2, np.int32)
    device.launch(module["wait_as_a_warp"], 1, 33, flag)
    assert flag.tolist() == [5, 5]
