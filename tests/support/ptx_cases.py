"""Runs single PTX instructions on edge and random values, and compares with Python functions."""

import itertools
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from support import ptx_floats

SAMPLES = 600  # Enough for every pair of edge values.


@dataclass(frozen=True)
class Case:
    """`code` is an opcode, or PTX that computes register d from a, b, c and e."""

    code: str
    signature: str
    """The types of the result and the sources. A packed type has a lane in each half."""
    reference: Callable
    ulps: int = 0

    def __str__(self):
        return self.code

    @property
    def statements(self):
        sources = "abce"[: len(self.signature.split()) - 1]
        return self.code if " " in self.code else f"{self.code} d, {', '.join(sources)}"


@cache
def bits_in(name):
    if name == "pred":
        return 1
    return 2 * bits_in(name[:-2]) if name.endswith("x2") else int(re.search(r"\d+", name)[0])


def cuda_source(cases):
    """A kernel, `compute`, that runs the case with a given index on rows of 64-bit values."""
    branches = "".join(
        f'case {index}: asm("{_ptx(case)}" : "=l"(out[row]) : '
        '"l"(in[0]), "l"(in[1]), "l"(in[2]), "l"(in[3])); break;\n'
        for index, case in enumerate(cases)
    )
    return (
        'extern "C" __global__ void compute(int index, const long long* rows, long long* out) {\n'
        "const int row = blockIdx.x;\n"
        "const long long in[] = {rows[4 * row], rows[4 * row + 1], rows[4 * row + 2],"
        " rows[4 * row + 3]};\n"
        f"switch (index) {{\n{branches}}}}}\n"
    )


def mismatches(device, kernel, index, case):
    """The first few (sources, actual, expected) that differ."""
    result, *sources = case.signature.split()
    rows = _samples(tuple(sources))
    table = np.array([[*row, 0, 0, 0][:4] for row in rows], np.uint64)
    out = np.zeros(len(rows), np.uint64)
    device.launch(kernel, len(rows), 1, index, table, out)
    wrong = []
    for row, bits in zip(rows, out.tolist(), strict=True):
        values = [_decode(*source) for source in zip(row, sources, strict=True)]
        actual = _decode(bits, result)
        if isinstance(actual, tuple) and isinstance(values[0], tuple):
            expected = tuple(map(case.reference, *values))
        else:
            expected = case.reference(*values)
        if expected is not None and not _same(actual, expected, result, case.ulps):
            wrong.append((values, actual, expected))
    return wrong[:5]


def _ptx(case):
    result, *sources = case.signature.split()
    names = "abce"[: len(sources)]
    lines = [_declare("d", result), ".reg .pred p, q", ".reg .b32 t", ".reg .b64 w"]
    for position, (name, scalar) in enumerate(zip(names, sources, strict=True), 1):
        lines.append(_declare(name, scalar))
        if scalar == "pred":
            lines.append(f"setp.ne.u64 {name}, %{position}, 0")
        else:
            lines.append(f"cvt.u{_register_bits(scalar)}.u64 {name}, %{position}")
    lines.append(case.statements)
    lines.append(
        "selp.u64 %0, 1, 0, d" if result == "pred" else f"cvt.u64.u{bits_in(result)} %0, d"
    )
    return "{" + "; ".join(lines) + ";}"


def _register_bits(scalar):
    return max(bits_in(scalar), 16)


def _declare(name, scalar):
    return f".reg .pred {name}" if scalar == "pred" else f".reg .b{_register_bits(scalar)} {name}"


@cache
def _decode(bits, name):
    if name.endswith("x2"):
        high, low = divmod(bits, 2 ** bits_in(name[:-2]))
        return _decode(low, name[:-2]), _decode(high, name[:-2])
    if name in ptx_floats.FORMATS:
        return ptx_floats.decode(bits, name)
    width = bits_in(name)
    return bits - (bits >> width - 1 << width) if name[0] == "s" else bits


def _same(actual, expected, name, ulps):
    if isinstance(actual, tuple):
        return all(_same(*pair, name[:-2], ulps) for pair in zip(actual, expected, strict=True))
    if name not in ptx_floats.FORMATS:
        return (actual - expected) % 2 ** bits_in(name) == 0
    if math.isnan(expected):
        return math.isnan(actual)
    if ulps:
        return math.isclose(actual, expected, rel_tol=ulps * 2.0 ** -ptx_floats.FORMATS[name][1])
    return actual == expected and math.copysign(1, actual) == math.copysign(1, expected)


@cache
def _samples(sources):
    generator = random.Random(0)
    edges = list(itertools.product(*map(_edges, sources)))
    rows = generator.sample(edges, min(len(edges), SAMPLES))
    return rows + [[_random(name, generator) for name in sources] for _ in range(SAMPLES // 2)]


def _edges(name):
    width = bits_in(name)
    top = 1 << width - 1
    if name.endswith("x2"):
        halves = _edges(name[:-2])
        pairs = zip(halves, halves[5:] + halves, strict=False)
        return [low | high << width // 2 for low, high in pairs]
    if name in ptx_floats.FORMATS:
        unit = 1 << ptx_floats.FORMATS[name][1]
        one, infinity = ptx_floats.bias(name) * unit, top - unit
        two_and_a_half = one + unit + unit // 4
        magnitudes = [0, 1, unit - 1, unit, one - unit, one, one + 1, one + unit // 2]
        magnitudes += [two_and_a_half, infinity - 1, infinity, top - 1]
        return magnitudes + [top | magnitude for magnitude in magnitudes]
    values = [0, 1, 2, 7, 15, 16, 31, 32, 33, 63, 64, 255, 256, top - 1, top, top + 1, -2, -1]
    return sorted({value % 2**width for value in values})


def _random(name, generator):
    width = bits_in(name)
    if name.endswith("x2"):
        return _random(name[:-2], generator) | _random(name[:-2], generator) << width // 2
    bits = generator.getrandbits(width)
    if name not in ptx_floats.FORMATS:
        return bits >> generator.choice([0, generator.randrange(width)])
    # Mostly moderate exponents and short fractions, which give cancellation and ties.
    fraction_bits, bias = ptx_floats.FORMATS[name][1], ptx_floats.bias(name)
    exponent = bias + generator.choice([generator.randint(-3, 3), generator.randint(-30, 66)])
    cleared = generator.choice([0, generator.randrange(fraction_bits)])
    fraction = bits % 2**fraction_bits >> cleared << cleared
    return bits & 1 << width - 1 | exponent % (2 * bias + 1) << fraction_bits | fraction
