"""What a name in PTX can stand for."""

from dataclasses import dataclass

from gpubuild.mock.ptx.errors import Unsupported
from gpubuild.mock.ptx.scalars import PRED, SCALARS, Scalar
from gpubuild.mock.ptx.syntax import Declaration


@dataclass(frozen=True, eq=False)
class Register:
    cpp: str
    type: Scalar

    def __str__(self) -> str:
        return self.cpp


@dataclass(frozen=True)
class Variable:
    space: str
    bytes: int
    address: str | None
    """C++ for its address in its space, if it has one."""
    host: str | None = None
    """For a parameter, C++ for a pointer to its bytes."""
    writable: bool = True
    region: int | None = None
    """For a shared variable, its index."""


def type_of(declaration: Declaration) -> Scalar:
    scalar = SCALARS.get(declaration.type)
    if scalar is None or (scalar is PRED and declaration.space != "reg"):
        raise Unsupported(f"{declaration.name} has the type .{declaration.type}")
    return scalar


def size_of(declaration: Declaration) -> int:
    if declaration.elements is None:
        raise Unsupported(f"{declaration.name} has no known size")
    return declaration.elements * type_of(declaration).bytes


def alignment_of(declaration: Declaration) -> int:
    return declaration.alignment or type_of(declaration).bytes


def align(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
