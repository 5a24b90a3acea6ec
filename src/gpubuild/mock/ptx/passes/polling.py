"""Tells whether a kernel could wait for another block, another kernel or the host."""

from gpubuild.mock.ptx.ir.graph import reachable
from gpubuild.mock.ptx.ir.operations import Operation
from gpubuild.mock.ptx.ir.routine import Routine


def may_wait(routine: Routine) -> bool:
    """Whether it polls global memory in a loop. A device function may be called from one."""
    graph = routine.graph
    return any(
        not routine.function.is_kernel or block in reachable(successors, graph.successors)
        for block, successors in graph.successors.items()
        if any(map(_polls, graph.operations_in(block)))
    )


def _polls(operation: Operation) -> bool:
    is_shared = any(word.startswith("shared") for word in operation.modifiers)
    return operation.name in ("ld", "atom") and operation.waits and not is_shared
