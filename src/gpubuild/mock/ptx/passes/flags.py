"""Tells the loads of flags from those of data."""

import re
from collections import defaultdict
from collections.abc import Hashable

from gpubuild.mock.ptx.ir.graph import reachable
from gpubuild.mock.ptx.ir.operations import FLOAT_ARITHMETIC
from gpubuild.mock.ptx.ir.places import Place
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.syntax import Name

_ATOMIC_FUNCTION = re.compile(r"\d(atomicCAS|compare_exchange|atomic(?=[A-Z]))")
_SWAP_FUNCTIONS = {"atomicCAS", "compare_exchange"}


def mark_flag_reads(routine: Routine) -> None:
    """Find the loads that are meant to run beside other threads' atomics and volatile stores.

    They are volatile or uncached loads that decide a branch. Any other volatile load reads data, as
    in a reduction that takes a warp to run in step. A plain load that decides on an atomic peeks.
    """
    deciding, deciding_directly = (
        _deciding(routine, through_sums) for through_sums in (True, False)
    )
    atomics_ahead: set[Place | None] = set()
    calls_ahead: set[str] = set()  # Under -G they are not inlined, and their addresses are unseen.
    for operation in reversed(routine.operations):
        if operation.name in ("bar", "barrier"):
            atomics_ahead.clear()
            calls_ahead.clear()
        elif operation.name == "call":
            names = (item.text for item in operation.instruction.operands if isinstance(item, Name))
            calls_ahead.update(kind for name in names for kind in _ATOMIC_FUNCTION.findall(name))
        elif operation.name in ("atom", "red"):
            atomics_ahead.add(routine.places.of(operation))
        elif operation.name == "ld" and operation.transfer:
            if deciding.isdisjoint(operation.writes):
                continue
            is_direct = not deciding_directly.isdisjoint(operation.writes)
            peeks = calls_ahead or routine.places.of(operation) in atomics_ahead
            skips_cache = not {"volatile", "cg", "cv"}.isdisjoint(operation.modifiers)
            if (skips_cache and (is_direct or peeks)) or (
                is_direct and calls_ahead & _SWAP_FUNCTIONS
            ):
                operation.transfer.site.traits.add("kStrong")
            elif peeks and is_direct:
                operation.transfer.site.traits.add("kPeeks")


def _deciding(routine: Routine, through_sums: bool) -> set[Hashable]:
    """The registers that branches depend on, perhaps through float arithmetic."""
    sources: dict[Hashable, list[Hashable]] = defaultdict(list)
    conditions: list[Hashable] = []
    for operation in routine.operations:
        is_sum = operation.name in FLOAT_ARITHMETIC and operation.has_floats
        if operation.name in ("atom", "red"):
            conditions.append(operation.guard)
        elif through_sums or not is_sum:
            for register in operation.writes:
                sources[register] += operation.reads
        if operation.name in ("bra", "brx"):
            conditions += [operation.guard, *operation.reads]
        elif operation.name == "st" and operation.transfer is None:
            conditions += operation.reads  # Out of sight: it may be tested.
        elif (
            operation.name in ("ld", "st")
            and operation.transfer
            and "volatile" not in operation.modifiers
        ):
            # One thread may read a flag for its block, into a shared variable.
            place = routine.places.of(operation)
            if place and place.is_in_a_variable:
                if operation.name == "st":
                    sources[place] += operation.reads
                for register in operation.writes:
                    sources[register].append(place)
    return reachable(conditions, sources)
