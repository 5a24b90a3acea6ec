"""Splits a kernel where its threads pause, so that each part can run as a loop over threads.

A thread then needs no stack of its own, only room for what it keeps from one part to the next.
"""

from collections.abc import Iterable, Sequence

from gpubuild.mock.ptx.ir.operations import Operation
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.symbols import Register


def can_split(kernel: Routine, callees: Sequence[Routine]) -> bool:
    """Not if a thread can pause in the middle of an instruction or of a call."""
    own = kernel.operations
    called = [operation for callee in callees for operation in callee.operations]
    return (
        any(operation.waits for operation in own)
        and not any(operation.waits for operation in called)
        and not any(operation.needs_stack for operation in own + called)
    )


def split(kernel: Routine) -> None:
    """Find the registers that are live at a pause."""
    graph, liveness = kernel.graph, _Liveness(kernel)
    kept = 0
    for block in graph.blocks:
        live = liveness.after(block)
        for operation in reversed(graph.operations_in(block)):
            before = liveness.before(operation, live)
            if any(pause.why == "kYield" for pause in operation.pauses):
                kept |= before  # It pauses first, and then does its work.
            elif operation.pauses:
                kept |= live & ~liveness.bits(operation.writes)
            live = before
    kernel.kept = liveness.registers(kept)
    kernel.kept_unset = liveness.registers(kept & liveness.at_start[0])


class _Liveness:
    """Sets of registers are bits of an integer."""

    def __init__(self, routine: Routine) -> None:
        self._graph = graph = routine.graph
        self._numbers = {register: number for number, register in enumerate(routine.registers)}
        self.at_start = dict.fromkeys(graph.blocks, 0)
        needed, surviving = {}, {}
        for block in graph.blocks:
            needed[block], surviving[block] = 0, -1
            for operation in reversed(graph.operations_in(block)):
                needed[block] = self.before(operation, needed[block])
                surviving[block] = self.before(operation, surviving[block])
        changed = True
        while changed:
            changed = False
            for block in reversed(graph.blocks):
                live = needed[block] | self.after(block) & surviving[block]
                changed |= live != self.at_start[block]
                self.at_start[block] = live

    def after(self, block: int) -> int:
        live = 0
        for successor in self._graph.successors[block]:
            live |= self.at_start.get(successor, 0)
        return live

    def before(self, operation: Operation, live: int) -> int:
        overwritten = 0 if operation.guard else self.bits(operation.writes)
        return live & ~overwritten | self.bits(operation.needs)

    def bits(self, registers: Iterable[Register]) -> int:
        return sum(1 << self._numbers[register] for register in set(registers))

    def registers(self, bits: int) -> list[Register]:
        return [register for register, number in self._numbers.items() if bits >> number & 1]
