"""Tells the loads of flags from those of data."""

import re
from collections import defaultdict

from gpubuild.mock.ptx.ir.graph import reachable
from gpubuild.mock.ptx.ir.operations import FLOAT_ARITHMETIC
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.symbols import Register
from gpubuild.mock.ptx.syntax import Address, Name

_ATOMIC_FUNCTION = re.compile(r"\datomic[A-Z]")


def mark_flag_reads(routine: Routine) -> None:
    """Find the loads that are meant to run beside other threads' atomics and volatile stores.

    They are volatile or uncached loads that decide a branch, and plain ones that peek ahead of an
    atomic. Any other volatile load reads data, as in a reduction that takes a warp to run in step.
    """
    sources: dict[Register, list[Register]] = defaultdict(list)
    conditions: list[Register | None] = []
    guesses: list[Register | None] = []
    for operation in routine.operations:
        if not (operation.name in FLOAT_ARITHMETIC and operation.has_floats):
            for register in operation.writes:
                sources[register] += operation.reads
        if operation.name in ("bra", "brx"):
            conditions += [operation.guard, *operation.reads]
        elif (
            operation.name == "st" and operation.transfer is None
        ):  # Out of sight: it may be tested.
            conditions += operation.reads
        elif operation.name == "atom" and "cas" in operation.modifiers and operation.transfer:
            guesses.append(operation.transfer.registers[0])
    deciding, guessing = reachable(conditions, sources), reachable(guesses, sources)

    atomics_ahead: set[Address] = set()
    calls_an_atomic = False  # Under -G they are not inlined, and their addresses are out of sight.
    for operation in reversed(routine.operations):
        operands = operation.instruction.operands
        addresses = {
            routine.constants.resolve(item) for item in operands if isinstance(item, Address)
        }
        if operation.name in ("bar", "barrier"):
            atomics_ahead.clear()
            calls_an_atomic = False
        elif operation.name == "call":
            names = (item.text for item in operands if isinstance(item, Name))
            calls_an_atomic |= any(map(_ATOMIC_FUNCTION.search, names))
        elif operation.name in ("atom", "red"):
            atomics_ahead |= addresses
        elif operation.name == "ld" and operation.transfer:
            decides = not deciding.isdisjoint(operation.writes)
            peeks = calls_an_atomic or addresses & atomics_ahead
            skips_cache = not {"volatile", "cg", "cv"}.isdisjoint(operation.modifiers)
            if (decides and (peeks or skips_cache)) or (
                atomics_ahead and not guessing.isdisjoint(operation.writes)
            ):
                operation.transfer.site.traits.add("kStrong")
