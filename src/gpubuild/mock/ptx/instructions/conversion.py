"""Conversions between types, and moves between registers."""

from functools import partial

from gpubuild.mock.ptx.errors import Unsupported
from gpubuild.mock.ptx.scalars import SCALARS, Scalar
from gpubuild.mock.ptx.syntax import Group
from gpubuild.mock.ptx.table import Use, handles, row

INTEGER = "u8|u16|u32|u64|s8|s16|s32|s64"
FLOAT = "f16|bf16|f32|f64"
ROUND = "round=rn|rz|rm|rp"
TO_WHOLE = "round=rni|rzi|rmi|rpi"

convert = partial(row, may_be_wider=True)

convert(f"cvt D={INTEGER} S={INTEGER}", "D S", "{a}")
convert(f"cvt sat D={INTEGER} S={INTEGER}", "D S", "clamp_to<{D}>({a})")
convert(f"cvt {ROUND} ftz? sat? D={FLOAT} S={INTEGER}", "D S", "integer_to_float<{D}, {mode}>({a})")
convert(
    f"cvt {TO_WHOLE} ftz? sat? D={INTEGER} S={FLOAT}", "D S", "float_to_integer<{D}, {mode}>({a})"
)
for scalar in FLOAT.split("|"):
    convert(f"cvt {TO_WHOLE} ftz? sat? D={scalar} S={scalar}", "D S", "float_to_whole<{mode}>({a})")
convert("cvt D=f32|f64 S=f16|bf16|f32", "D S", "widen({a})")
convert(f"cvt {ROUND}? ftz? sat? D={FLOAT} S={FLOAT}", "D S", "float_to_float<{D}, {mode}>({a})")
convert("cvt round=rn|rz relu D=f16|bf16 S=f32", "D S", "float_to_float<{D}, {mode}>({a})")
row("cvt round=rn|rz relu? D=f16x2|bf16x2 S=f32", "D S S", "floats_to_pair<{D}, {mode}>({a}, {b})")


@handles("mov T=pred|b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64")
def move(use: Use) -> str:
    frame, whole = use.frame, use.type()
    destination, source = use.expect(2)
    if isinstance(source, Group):
        part = _part_of(whole, source)
        value = " | ".join(
            f"u64({frame.read(item, part)}) << {index * part.bits}"
            for index, item in enumerate(source.items)
        )
        return frame.write(destination, whole, value)
    if isinstance(destination, Group):
        part = _part_of(whole, destination)
        return f"const u64 whole = {frame.read(source, whole)}; " + " ".join(
            frame.write(item, part, f"whole >> {index * part.bits}")
            for index, item in enumerate(destination.items)
        )
    return frame.write(destination, whole, frame.read(source, whole))


def _part_of(whole: Scalar, vector: Group) -> Scalar:
    count = len(vector.items)
    if vector.mark != "{" or whole.name[0] != "b" or count not in (1, 2, 4) or whole.bytes < count:
        raise Unsupported("this form of vector")
    return SCALARS[f"b{whole.bits // count}"]
