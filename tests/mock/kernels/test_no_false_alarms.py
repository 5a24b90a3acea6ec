"""CUB and cooperative groups run clean with every check on."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

VALUES = np.random.default_rng(0).integers(0, 64, 192, dtype=np.int32)


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("correct.cu", arch=75)


@pytest.mark.parametrize("count", [1, 45, 100])
def test_block_reductions(faults_of, device, count):
    out = device.empty(3, np.int32)
    assert faults_of("reductions", 2, 100, VALUES, out, count) == []
    assert set(out) == {VALUES[:count].sum()}


def test_block_scans(faults_of, device):
    out = device.empty(300, np.int32)
    assert faults_of("scans", 2, 100, VALUES, out) == []
    assert_array_equal(out, np.tile(VALUES[:100].cumsum(), 3))


def test_warp_primitives_in_shared_memory(faults_of, device):
    out = device.empty(25, np.int32)
    assert faults_of("odd_warps", 1, 24, VALUES, out) == []
    assert out.tolist() == [*VALUES[:24].cumsum(), VALUES[:20].sum()]


@pytest.mark.parametrize("count", [2, 101, 192])
def test_sorts_of_a_partial_tile(faults_of, device, count):
    merged, radix = device.empty(count, np.int32), device.empty(count, np.int32)
    assert faults_of("sorts", 2, 64, VALUES, merged, radix, count) == []
    assert merged.tolist() == radix.tolist() == sorted(VALUES[:count])


def test_histograms(faults_of, device):
    out = device.empty(128, np.int32)
    assert faults_of("histograms", 2, 64, VALUES, out) == []
    assert_array_equal(out, np.tile(np.bincount(VALUES[:64], minlength=64), 2))


def test_tiles_wider_than_a_warp(faults_of, device):
    sums, scanned = device.empty(128, np.int32), device.empty(128, np.int32)
    assert faults_of("wide_tiles", 2, 128, VALUES, sums, scanned) == []
    tiles = VALUES[:128].reshape(2, 64)
    assert_array_equal(sums, tiles.sum(axis=1).repeat(64))
    assert_array_equal(scanned, tiles.cumsum(axis=1).ravel())
