import operator
from functools import reduce

import pytest
import torch

from conformance import launch

GRID, BLOCK = 3, 64
THREADS = GRID * BLOCK


def zeros(*size, dtype):
    return torch.zeros(size, dtype=dtype, device="cuda")


def test_integers():
    values = torch.randint(-(2**20), 2**20, (THREADS,), dtype=torch.int32)
    words, longs = zeros(9, dtype=torch.int32), zeros(2, dtype=torch.int64)
    words[6] = -1
    launch("integer_atomics", GRID, BLOCK, values.cuda(), words, longs)
    values = values.tolist()
    assert words.tolist() == [
        *(sum(values), -sum(values), min(values), max(values)),
        *(reduce(operator.xor, values), 0x5555, 0x5555),
        *(THREADS % 100, -THREADS % 100),
    ]
    assert longs.tolist() == [min(values) << 32, sum(values) << 32]


def test_floats():
    values = torch.randint(-1, 2, (THREADS, 4)).float()  # Every partial sum fits a bfloat16.
    dtypes = torch.float32, torch.float64, torch.float16, torch.bfloat16
    outs = [zeros(4, dtype=dtype) for dtype in dtypes]
    launch("float_atomics", GRID, BLOCK, values.cuda(), *outs)
    x, y, _, w = values.sum(0).tolist()
    assert [out.tolist() for out in outs] == [[x, 0, 0, 0]] * 2 + [[x, y, 0, w]] * 2


@pytest.mark.varies
@pytest.mark.needs(90)
def test_vectors_and_128_bits():
    values = (torch.randint(-1, 2, (THREADS, 4)) * torch.arange(1, 5)).float()
    floats, halves = zeros(2, 4, dtype=torch.float32), zeros(3, 4, dtype=torch.float16)
    wides = zeros(2 + THREADS, 2, dtype=torch.int64)
    launch("wide_atomics", GRID, BLOCK, values.cuda(), floats, halves, wides)
    sums = values.sum(0).tolist()
    assert floats.tolist() == [sums, [*sums[:2], 0, 0]]
    assert halves.tolist() == [sums, values.amin(0).tolist(), values.amax(0).tolist()]
    total, last, *swapped = wides.tolist()
    exchanged = [last, *(pair[::-1] for pair in swapped)]
    assert total == [THREADS, -sum(range(THREADS))]
    assert sorted(exchanged) == [[i, -i] for i in range(THREADS + 1)]
