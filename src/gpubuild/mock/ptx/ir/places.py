"""Tells which accesses have the same address, although the compiler may compute it twice."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gpubuild.mock.ptx.ir.operations import Operation
from gpubuild.mock.ptx.syntax import Address, Integer, Name, Operand

_ADDRESSING = {"mov", "cvta", "cvt", "add", "sub", "neg", "mul", "mad", "shl", "shr", "and", "or"}


class Place(NamedTuple):
    base: Hashable
    """A name, or a number that stands for one way to compute a value."""
    offset: int

    @property
    def is_in_a_variable(self) -> bool:
        return isinstance(self.base, str) and not self.base.startswith("%")


class Places:
    def __init__(self, operations: Sequence[Operation]) -> None:
        writes = Counter(register for operation in operations for register in operation.writes)
        self._numbers: dict[Hashable, int] = {}
        self._values: dict[str | None, Place] = {}
        self._places: dict[int, Place] = {}
        for operation in operations:
            operands = operation.instruction.operands
            for address in (item for item in operands if isinstance(item, Address)):
                self._places[id(operation)] = self._sum(address.base, address.offset)
            if operation.writes and operands[1:] and isinstance(target := operands[0], Name):
                is_fixed = not operation.guard and writes[operation.writes[0]] == 1
                if is_fixed and operation.name in _ADDRESSING and not operation.has_floats:
                    self._values[target.text] = self._result(operation)
                else:
                    self._values.pop(target.text, None)

    def of(self, operation: Operation) -> Place | None:
        return self._places.get(id(operation))

    def _sum(self, name: str | None, offset: int) -> Place:
        known = self._values.get(name, Place(name, 0))
        return Place(known.base, known.offset + offset)

    def _value(self, operand: Operand) -> Place:
        if isinstance(operand, Name):
            return self._sum(operand.text, operand.offset)
        return Place(None, operand.value) if isinstance(operand, Integer) else Place(operand, 0)

    def _result(self, operation: Operation) -> Place:
        sources = [self._value(operand) for operand in operation.instruction.operands[1:]]
        widens_an_address = operation.name == "cvt" and sources[0].is_in_a_variable
        if operation.name in ("mov", "cvta") or widens_an_address:
            return sources[0]
        if operation.name != "add":
            return Place(self._number((operation.instruction.opcode, *sources)), 0)
        bases = [source.base for source in sources if source.base is not None]
        base = bases[0] if len(bases) == 1 else self._number(frozenset(bases))
        return Place(base, sum(source.offset for source in sources))

    def _number(self, recipe: Hashable) -> int:
        return self._numbers.setdefault(recipe, len(self._numbers))
