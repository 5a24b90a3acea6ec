"""PTX's scalar types. native/kernel/scalars.h gives C++ the same names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scalar:
    name: str
    bits: int

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def is_integer(self) -> bool:
        return self.name[1:].isdigit() and self.name[0] in "bus"

    @property
    def cpp(self) -> str:
        return f"u{self.bits}" if self.is_integer and self.name[0] == "b" else self.name

    @property
    def unsigned(self) -> "Scalar":
        return SCALARS[f"u{self.bits}"]

    @property
    def doubled(self) -> "Scalar":
        return SCALARS[f"{self.name[0]}{2 * self.bits}"]


SCALARS = {
    name: Scalar(name, bits)
    for bits, names in {
        1: "pred",
        8: "b8 u8 s8",
        16: "b16 u16 s16 f16 bf16 e4m3x2 e5m2x2",
        32: "b32 u32 s32 f32 tf32 u16x2 s16x2 f16x2 bf16x2",
        64: "b64 u64 s64 f64 f32x2",
        128: "b128 u128",
    }.items()
    for name in names.split()
}
PRED, U32, U64, F32, F64 = (SCALARS[name] for name in ("pred", "u32", "u64", "f32", "f64"))
