import operator

import pytest
import torch
from torch.testing import assert_close

from conformance import launch

FP8 = [torch.float8_e4m3fn, torch.float8_e5m2]


def assert_same(actual, expected):
    actual, expected = actual.cpu().float(), expected.float()
    assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    numbers = ~expected.isnan()
    assert torch.equal(actual[numbers].signbit(), expected[numbers].signbit())


@pytest.mark.parametrize("dtype", FP8)
def test_every_half_and_a_float_beside_it_to_fp8(dtype):
    halves = torch.arange(-(2**15), 2**15).short().view(torch.float16)
    floats = halves.float().nextafter((torch.randint(2, halves.shape) - 0.5) * torch.inf)
    outs = torch.zeros(2, len(halves), dtype=torch.uint8, device="cuda")
    launch("to_fp8", 128, 256, floats.cuda(), halves.cuda(), FP8.index(dtype), *outs)
    largest = torch.finfo(dtype).max
    for source, out in zip((floats, halves), outs.cpu(), strict=True):
        assert_same(out.view(dtype), source.float().clamp(-largest, largest).to(dtype))


@pytest.mark.parametrize("dtype", FP8)
def test_every_fp8_to_half(dtype):
    codes = torch.arange(256).byte()
    out = torch.zeros(256, dtype=torch.float16, device="cuda")
    launch("from_fp8", 1, 128, codes.cuda(), FP8.index(dtype), out)
    assert_same(out, codes.view(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "name", ["exp", "log", "log1p", "sin", "cos", "tanh", "erf", "sqrt", "rsqrt"]
)
def test_the_math_library(name, dtype):
    x = torch.randint(1, 2**24, (512,)).to(dtype) / 2**21
    out = torch.zeros_like(x).cuda()
    launch(f"math_in_f{8 * dtype.itemsize}", 2, 256, name, x.cuda(), out)
    expected = getattr(torch, name)(x.double()).to(dtype)
    assert_close(out.cpu(), expected, rtol=4 * torch.finfo(dtype).eps, atol=0)


def simd(name, dtype):
    """The fields of the sources and of the result, a row for each word."""
    limits, count = torch.iinfo(dtype), 4 // dtype.itemsize
    edges = torch.tensor([limits.min, limits.min + 1, -1, 0, 1, 2, limits.max - 1, limits.max])
    pairs = torch.cartesian_prod(edges, edges).T
    a, b = torch.cat([pairs, torch.randint(2**16, (2, 192))], 1).to(dtype).view(2, -1, count)
    out = torch.zeros(len(a), dtype=torch.int32, device="cuda")
    launch("simd", 1, len(a), name, a.view(torch.int32).cuda(), b.view(torch.int32).cuda(), out)
    return a.long(), b.long(), out.cpu()


# `@` stands for the letter that gives the sign.
FIELDWISE = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vadd@s": operator.add,
    "vsub@s": operator.sub,
    "vcmpne": lambda a, b: -(a != b).long(),
    "vcmpgt@": lambda a, b: -(a > b).long(),
    "vsetle@": operator.le,
    "vabsdiff@": lambda a, b: (a - b).abs(),
    "vavg@": lambda a, b: (a + b).sign() * (((a + b).abs() + 1) // 2),
    "vmax@": torch.maximum,
    "vmin@": torch.minimum,
}
FIELDS = [torch.int8, torch.uint8, torch.int16, torch.uint16]


def intrinsic(pattern, dtype):
    return pattern.replace("@", "s" if dtype.is_signed else "u") + str(4 // dtype.itemsize)


@pytest.mark.parametrize("dtype", FIELDS, ids=str)
@pytest.mark.parametrize("pattern", FIELDWISE)
def test_simd_intrinsics(pattern, dtype):
    a, b, out = simd(intrinsic(pattern, dtype), dtype)
    expected = FIELDWISE[pattern](a, b)
    if pattern.endswith("@s"):
        expected = expected.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    assert torch.equal(out, expected.to(dtype).view(torch.int32).flatten())


@pytest.mark.parametrize("dtype", FIELDS, ids=str)
def test_sums_of_differences(dtype):
    a, b, out = simd(intrinsic("vsad@", dtype), dtype)
    assert torch.equal(out.long(), (a - b).abs().sum(1))


def test_a_maximum_with_relu():
    a, b, out = simd("vimax_s16x2_relu", torch.int16)
    assert torch.equal(out.view(torch.int16).long(), a.maximum(b).relu().flatten())
