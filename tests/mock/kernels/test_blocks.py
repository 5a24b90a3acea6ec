"""The order of blocks, their waits for each other and for the host, and their use of cores."""

import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Device, Status, Stopped, Wait, marked_line

SOURCE = Path(__file__).parent / "cuda" / "blocks.cu"
line = partial(marked_line, SOURCE)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


def ints(count=1):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize("grid", [(2, 1, 1), (5, 3, 2), (1001, 1, 1)])
def test_the_order_of_blocks_follows_the_seed(faults_of, grid):
    def order(seed):
        tickets = ints(np.prod(grid))
        assert faults_of("take_tickets", grid, 1, ints(), tickets, seed=seed) == []
        return tuple(tickets)

    orders = [order(seed) for seed in range(8)]
    assert (
        {tuple(sorted(other)) for other in orders} == {orders[0]} == {tuple(range(np.prod(grid)))}
    )
    assert len(set(orders)) >= min(6, np.prod(grid))
    assert order(5) == orders[5]


@pytest.mark.parametrize("seed", [0, 1])
def test_as_many_blocks_meet_as_the_card_holds(faults_of, seed):
    out = ints(20 * 64)
    assert faults_of("meet", 20, 64, ints(), out, resident_blocks=20, seed=seed, timeout=20) == []
    np.testing.assert_array_equal(out, np.arange(20).repeat(64))


def test_a_wait_for_a_block_that_cannot_start_is_a_deadlock(faults_of):
    with pytest.raises(Stopped, match="the card holds 20 of the 21 blocks") as stopped:
        faults_of("meet", 21, 64, ints(), ints(21 * 64), resident_blocks=20, seed=1, timeout=20)
    assert (stopped.value.status, stopped.value.location) == (Status.DEADLOCK, line("meeting"))


@pytest.mark.parametrize("seed", range(4))
def test_a_block_can_count_on_lower_ones_having_started(faults_of, seed):
    sums = ints(3000)
    assert faults_of("chain", 3000, 1, sums, -1, resident_blocks=2, seed=seed, timeout=20) == []
    assert sums.tolist() == list(range(1, 3001))


def test_each_block_waits_for_the_next(faults_of):
    assert faults_of("chain", 50, 1, sums := ints(50), 1, resident_blocks=50, seed=3) == []
    assert sums.tolist() == list(range(50, 0, -1))


def test_a_loop_that_ends_by_itself_is_no_wait(faults_of):
    def fail(seconds):
        waits.append(seconds)
        return Wait.GIVE_UP

    waits = []
    assert faults_of("search", 4, 2, ints(), ints(8), 1000, resident_blocks=1, wait=fail) == []
    assert waits == []


def test_the_host_ends_a_wait(module, faults_of):
    flag, out, calls = ints(), ints(6 * 40), []

    def host(seconds):
        calls.append(seconds)
        flag[0] = 9 * (len(calls) >= 3)
        return Wait.OTHERS_GO_ON

    assert faults_of("await", 6, 40, flag, out, resident_blocks=4, wait=host, timeout=20) == []
    assert (set(out), len(calls)) == ({9}, 3)
    assert [module[name].may_wait for name in ("await", "take_tickets")] == [1, 0]


def test_the_host_gives_a_wait_up(faults_of):
    with pytest.raises(Stopped) as stopped:
        faults_of("await", 2, 32, ints(), ints(64), wait=lambda seconds: Wait.GIVE_UP)
    assert (stopped.value.status, stopped.value.location) == (Status.ENDLESS_LOOP, line("await"))


class WatchedDevice(Device):
    def __init__(self):
        super().__init__()
        self.threads = set()
        self.suppressed = {Status.RACE}

    def _find_span(self, *arguments):
        self.threads.add(threading.get_ident())
        return super()._find_span(*arguments)


THREADS = 512 * 64


def scatter(module, places, cores, seed=1):
    device, out = WatchedDevice(), ints(THREADS)
    arguments = 512, 64, places.astype(np.int32), out, ints(5000), 5000, 1000
    device.launch(module["scatter"], *arguments, strict=True, cores=cores, seed=seed)
    return device, out


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("cores", [1, 4])
def test_more_cores_find_the_same(module, cores, is_shuffled):
    places = np.random.default_rng(0).permutation(THREADS) if is_shuffled else np.arange(THREADS)
    device, out = scatter(module, places, cores)
    assert (device.faults, len(device.threads) > 1) == ([], cores > 1)
    np.testing.assert_array_equal(out[places], np.arange(THREADS))
    places[20_000] = places[30_001]
    (race,) = scatter(module, places, cores)[0].faults
    assert race.location == line("scatter")


def test_more_cores_stop_at_the_same_block(module):
    places = np.arange(THREADS)
    places[THREADS // 2 :: 64] = THREADS
    for cores in (1, 4):
        with pytest.raises(Stopped) as stopped:
            scatter(module, places, cores, seed=0)
        assert (stopped.value.status, stopped.value.block) == (Status.OUT_OF_BOUNDS, (256, 0, 0))


def test_a_sum_of_floats_depends_on_the_seed_alone(module):
    values = np.random.default_rng(0).normal(size=1 << 17).astype(np.float32)

    def total(seed, cores):
        out = np.zeros(1, np.float32)
        Device().launch(module["sum_floats"], 512, 256, values, out, seed=seed, cores=cores)
        return out[0]

    assert total(1, 1) == total(1, 4) != total(2, 4)


def test_shared_variables_lie_within_18_bits_and_apart(faults_of):
    out, size = ints(4), 227 * 1024 - 4 * 6064
    assert faults_of("shared_addresses", 1, 1, out, 0, shared_bytes=size) == []
    extents = sorted(zip(out[:3].tolist(), (256, 24_000, size), strict=True))
    starts = [start for start, _ in extents[1:]] + [1 << 18]
    assert all(a + length < b for (a, length), b in zip(extents, starts, strict=True))
    for address in out[1:3].tolist():
        with pytest.raises(Stopped, match="of `first`") as stopped:
            faults_of("shared_addresses", 1, 1, out, (address - int(out[0])) // 4, shared_bytes=64)
        assert (stopped.value.status, stopped.value.location) == (
            Status.OUT_OF_BOUNDS,
            line("jump"),
        )
