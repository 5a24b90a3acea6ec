"""Exact float arithmetic, as a reference for every format and rounding mode."""

import math
from fractions import Fraction

# The bits of the exponent and of the fraction.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def bias(name):
    return 2 ** (FORMATS[name][0] - 1) - 1


def decode(bits, name):
    exponent_bits, fraction_bits = FORMATS[name]
    rest, fraction = divmod(bits, 2**fraction_bits)
    negative, exponent = divmod(rest, 2**exponent_bits)
    if exponent == 2**exponent_bits - 1:
        value = math.nan if fraction else math.inf
    else:
        significand = fraction + (2**fraction_bits if exponent else 0)
        value = math.ldexp(significand, max(exponent, 1) - bias(name) - fraction_bits)
    return -value if negative else value


def rounded(exact, name, mode="rn"):
    """The value of the format that `exact` rounds to."""
    if exact == 0 or (isinstance(exact, float) and not math.isfinite(exact)):
        return float(exact)
    exact, sign = Fraction(exact), 1 if exact > 0 else -1
    power = exact.numerator.bit_length() - exact.denominator.bit_length()
    power -= abs(exact) < Fraction(2) ** power
    step = Fraction(2) ** (max(power, 1 - bias(name)) - FORMATS[name][1])
    result = abs(TO_INTEGER[mode](exact / step) * step)
    largest = (2 - Fraction(2) ** -FORMATS[name][1]) * 2 ** bias(name)
    if result > largest:
        result = math.inf if mode in ("rn", "rp" if sign > 0 else "rm") else largest
    return math.copysign(result, sign)


def flushed(value, name):
    return math.copysign(0, value) if abs(value) < 2.0 ** (1 - bias(name)) else value


def fma(a, b, c, mode="rn"):
    """a * b + c before rounding. The mode decides only the sign of a zero."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    return -(-a * b - c) if mode == "rm" else a * b + c


def product(a, b):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a) and math.isfinite(b) else a * b


def quotient(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def square_root(a):
    if a <= 0 or not math.isfinite(a):
        return math.nan if a < 0 else a
    scale = 2**700
    square = int(Fraction(a) * scale**2)
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), 2 * scale)
