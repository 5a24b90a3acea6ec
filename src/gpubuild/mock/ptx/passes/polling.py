"""Finds the loops in which a kernel could wait for another block, another kernel or the host."""

from collections import defaultdict

from gpubuild.mock.ptx.ir.graph import reachable
from gpubuild.mock.ptx.ir.operations import Operation
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.symbols import Register


def may_wait(routine: Routine) -> bool:
    """Whether it polls global memory in a loop. A device function may be called from one."""
    graph = routine.graph
    return any(
        not routine.function.is_kernel or block in reachable(successors, graph.successors)
        for block, successors in graph.successors.items()
        if any(map(_polls, graph.operations_in(block)))
    )


def mark_spins(routine: Routine) -> None:
    """Mark the polls whose innermost loop no counter ends, so that only other threads can."""
    polls = [(index, item) for index, item in enumerate(routine.operations) if _polls(item)]
    loops = [
        range(routine.labels[label], index + 1)
        for index, operation in enumerate(routine.operations if polls else ())
        for label in operation.targets
        if routine.labels[label] <= index
    ]
    for index, poll in polls:
        loop = min((loop for loop in loops if index in loop), key=len, default=None)
        spins = not _is_counted(routine, loop) if loop else not routine.function.is_kernel
        if spins and poll.transfer:
            poll.transfer.site.traits.add("kSpins")


def _polls(operation: Operation) -> bool:
    is_shared = any(word.startswith("shared") for word in operation.modifiers)
    return operation.name in ("ld", "atom") and operation.waits and not is_shared


def _is_counted(routine: Routine, loop: range) -> bool:
    operations = routine.operations[loop.start : loop.stop]
    sources: dict[Register, list[Register]] = defaultdict(list)
    conditions = [operations[-1].guard]
    for operation in operations:
        for register in operation.writes:
            sources[register] += operation.reads
        if any(routine.labels[label] not in loop for label in operation.targets):
            conditions.append(operation.guard)
    deciding = reachable(conditions, sources)
    return any(
        register in deciding and register in reachable(operation.reads, sources)
        for operation in operations
        if operation.name in ("add", "sub")
        for register in operation.writes
    )
