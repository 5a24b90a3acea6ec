"""Divergent barriers, loops that never end, and blocks that wait for each other."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Status, Stopped, marked_line

SOURCE = Path(__file__).parent / "cuda" / "progress.cu"
line = partial(marked_line, SOURCE)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE)


def ints(count=130):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize("split", [5, 32])
def test_threads_at_different_barriers(faults_of, split):
    (fault,) = faults_of("two_barriers", 2, 64, ints(), split)
    assert fault.status == Status.DIVERGENT_BARRIER
    for name in ("first barrier", "second barrier"):
        assert Path(line(name)).name in f"{fault.what} {fault.location}"


@pytest.mark.parametrize("split", [0, 64])
def test_a_branch_that_the_whole_block_takes(faults_of, split):
    assert faults_of("two_barriers", 2, 64, ints(), split) == []


@pytest.mark.parametrize(
    ("kernel", "place"), [("skip_barrier", "skipped"), ("barrier_in_uneven_loop", "uneven")]
)
def test_threads_that_skip_a_barrier_and_go_on(faults_of, kernel, place):
    assert faults_of(kernel, 2, 64, ints(), 64) == []
    (fault,) = faults_of(kernel, 2, 64, ints(), 16)
    assert (fault.status, fault.location) == (Status.DIVERGENT_BARRIER, line(place))
    assert fault.thread[0] >= 16


def test_a_thread_may_store_and_leave_before_a_barrier(faults_of):
    assert faults_of("store_and_leave", 2, 64, ints(), 40) == []


def test_early_exits_and_named_unaligned_or_copied_barriers(faults_of):
    out = ints()
    assert faults_of("barriers_that_may_differ", 1, 100, out) == []
    assert out[0] == 64


@pytest.mark.parametrize(
    ("kernel", "blocks", "arguments", "place"),
    [
        ("never_ends", 2, (ints(), 0, 64), "outer loop"),
        ("empty_loop", 1, (0,), "empty loop"),
        ("spin", 2, (ints(), 1), "spin"),
        ("spin", 1, (ints(), 0), "spin"),
    ],
    ids=["nested", "empty", "shared flag", "only block"],
)
def test_an_endless_loop_is_named(module, device, kernel, blocks, arguments, place):
    with pytest.raises(Stopped) as stopped:
        device.launch(module[kernel], blocks, 64, *arguments, timeout=1)
    assert (stopped.value.status, stopped.value.location) == (Status.ENDLESS_LOOP, line(place))


@pytest.mark.parametrize(("blocks", "threads"), [(1, 32), (5, 64), (132, 256)])
def test_grid_sync(faults_of, blocks, threads):
    values = np.arange(blocks * threads, dtype=np.int32)
    expected = np.roll(values ^ 1, -3 * threads)
    assert faults_of("rotate_blocks", blocks, threads, values, 3, cooperative=True) == []
    np.testing.assert_array_equal(values, expected)


def test_grid_sync_needs_a_cooperative_launch(module, device):
    with pytest.raises(Stopped) as stopped:
        device.launch(module["rotate_blocks"], 2, 32, ints(), 1)
    assert stopped.value.status == Status.TRAP
