"""Kernels of the usual kinds run clean however they are built, and race without any one barrier."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.kernel_harness import Status, Stopped

SOURCE = Path(__file__).parent / "cuda" / "realistic.cu"
FLOATS = np.random.default_rng(0).normal(size=(3, 100)).astype(np.float32)
INTS = np.random.default_rng(0).integers(0, 50, 300, dtype=np.int32)


def softmax_of(scores):
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def launches(device):
    """For each kernel, its arguments, its options, its output and what that should hold."""

    def launch(grid, block, inputs, expected, *rest, zeroed=False, **options):
        out = device.empty(expected.size, expected.dtype)
        out = np.zeros_like(out) if zeroed else out
        return (grid, block, *inputs, out, *rest), options, out, expected.ravel()

    normal = (FLOATS - FLOATS.mean(axis=1, keepdims=True)) / FLOATS.std(axis=1, keepdims=True)
    top = np.argsort(-FLOATS)[:, :40].astype(np.int32)
    shorts = INTS.astype(np.int16).reshape(15, 20)
    a, b = FLOATS.ravel()[:270].reshape(9, 30), FLOATS.reshape(30, 10)
    q, k, v = np.tile(FLOATS, 2).reshape(3, 50, 4)
    attended = softmax_of(np.where(np.tri(50, dtype=bool), q @ k.T, np.float32("-inf"))) @ v
    nibbles = (INTS[::2] & 15 | (INTS[1::2] & 15) << 4).astype(np.uint8)
    runs = [list(run) for _, run in itertools.groupby(INTS[:100], lambda value: value % 2)]
    labels = np.array([min(run) for run in runs for _ in run])
    scratch = device.empty(5, np.float32), np.zeros(1, np.uint32)
    return {
        "softmax": launch(3, 64, [FLOATS], softmax_of(FLOATS), 100),
        "layer_norm": launch(2, 64, [FLOATS], normal, 3, 100, shared_bytes=64 * 12),
        "top_k": launch(3, 64, [FLOATS], top, 100, 40),
        "last_block_sums": launch(5, 64, [FLOATS], FLOATS.sum(keepdims=True), 300, *scratch),
        "scan": launch(1, 64, [INTS], INTS.cumsum(dtype=np.int32), 300),
        "transpose": launch((2, 1), (16, 16), [shorts], shorts.T, 15, 20),
        "gemm": launch((2, 2), (8, 8), [a, b], a @ b, 9, 10, 30),
        "causal_attention": launch(2, 32, [q, k, v], attended, 50),
        "count_by_hashing": launch(2, 64, [INTS], np.int32(np.bincount(INTS)), 300, zeroed=True),
        "locked_argmax": launch(
            5, 64, [INTS], np.int32([INTS.argmax()]), 300, np.zeros(1, np.int32), zeroed=True
        ),
        "pack_nibbles": launch(3, 64, [INTS], nibbles, 300),
        "keep_odd": launch(1, 96, [INTS], INTS[INTS % 2 == 1], 300),
        "label_runs": launch(1, 128, [INTS], labels, 100),
    }


def barriers_by_kernel():
    found = {}
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1):
        if kernel := re.match(r"KERNEL (\w+)", text):
            lines = found[kernel[1]] = []
        elif text.strip() == "SYNC;":
            lines.append(number)
    return found


BARRIERS = barriers_by_kernel()


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE, "-DDROPPABLE")


@pytest.fixture(scope="module", params=["-O3", "--use_fast_math", "-G"])
def whole_module(build_module, request):
    return build_module(SOURCE, request.param)


@pytest.mark.parametrize("kernel", BARRIERS)
def test_right_values_and_no_finding(whole_module, device, kernel):
    arguments, options, out, expected = launches(device)[kernel]
    device.launch(whole_module[kernel], *arguments, strict=True, **options)
    assert_allclose(out, expected, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
    ("kernel", "line"), [(kernel, line) for kernel, lines in BARRIERS.items() for line in lines]
)
def test_a_dropped_barrier_is_first_of_all_a_race(module, device, kernel, line):
    arguments, options, *_ = launches(device)[kernel]
    device.variables["dropped_line"] = np.int32([line])
    with pytest.raises(Stopped) as stopped:
        device.launch(module[kernel], *arguments, strict=True, timeout=2, **options)
    assert stopped.value.status == Status.RACE
