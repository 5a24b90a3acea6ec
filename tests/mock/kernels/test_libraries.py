"""Code from NVIDIA's libraries: libdevice, the half types, CUB and cooperative groups."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

FUNCTIONS = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "atan": np.arctan,
    "asin": np.arcsin,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "round": lambda x: np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5),
    "floor": np.floor,
    "pow": lambda x: x**2.5,
    "fmod": lambda x: np.fmod(x, 3),
}


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("libraries.cu")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice(module, device, dtype):
    limits, generator = np.finfo(dtype), np.random.default_rng(0)
    edges = [0, 0.5, 1, 2.5, 1e6, 1e22, limits.max, limits.tiny, limits.tiny / 8, np.inf, np.nan]
    spread = generator.normal(size=300) * 10.0 ** generator.integers(-3, 4, 300)
    x = np.concatenate([edges, np.negative(edges), spread]).astype(dtype)
    out = np.zeros((len(FUNCTIONS), len(x)), dtype)
    device.launch(module[f"maths_{dtype}"], len(x), 1, x, out)
    for (name, function), actual in zip(FUNCTIONS.items(), out, strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(dtype)
        tolerance = {"rtol": 4 * limits.eps, "atol": 2 * limits.smallest_subnormal}
        assert_allclose(actual, expected, err_msg=name, **tolerance)


def test_half_and_bfloat16_operators(module, device):
    a, b = np.random.default_rng(0).uniform(0.1, 8, (2, 64, 2)).astype(np.float16)
    out, brains = np.zeros((4, 64, 2), np.float16), np.zeros((64, 2), np.float32)
    device.launch(module["halves"], 1, 64, a, b, out, brains)
    assert_array_equal(out[:3], [a * b, a / b, np.maximum(a, b[:, ::-1])])
    wide = a.astype(np.float64)
    assert_allclose(out[3], np.exp(wide), rtol=2**-10)
    assert_allclose(brains, wide * wide + wide, rtol=2**-6)


def test_cub_block_primitives(module, device):
    values = np.random.default_rng(0).integers(-(2**20), 2**20, 512, dtype=np.int32)
    total, scanned, ordered = np.zeros(1, np.int32), np.zeros_like(values), np.zeros_like(values)
    device.launch(module["block_primitives"], 1, 128, values, total, scanned, ordered)
    assert total[0] == values.sum()
    assert_array_equal(scanned, values.cumsum())
    assert_array_equal(ordered, np.sort(values))


def test_cub_warp_primitives_and_tiles(module, device):
    values = np.random.default_rng(0).integers(-99, 99, 64).astype(np.float64)
    sums, scanned, tile_sums = np.zeros(2), np.zeros((4, 16)), np.zeros(64)
    device.launch(module["warp_primitives"], 1, 64, values, sums, scanned, tile_sums)
    assert_array_equal(sums, values.reshape(2, 32)[:, :20].sum(axis=1))
    assert_array_equal(scanned, values.reshape(4, 16).cumsum(axis=1))
    assert_array_equal(tile_sums, values.reshape(8, 8).sum(axis=1).repeat(8))
