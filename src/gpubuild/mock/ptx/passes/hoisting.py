"""Finds what the compiler loads although the source may not, so that it causes no false alarm."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from gpubuild.mock.ptx.ir.graph import Graph
from gpubuild.mock.ptx.ir.operations import Operation
from gpubuild.mock.ptx.ir.routine import Local, Routine
from gpubuild.mock.ptx.program import Program
from gpubuild.mock.ptx.symbols import Register
from gpubuild.mock.ptx.syntax import Address, Name

_MOST_HOISTED_RESULTS = 8


@dataclass(frozen=True)
class _Hoisted:
    """A load from a fixed place in shared memory. It races only if its value is then used."""

    load: int
    uses: dict[int, str]
    """For each instruction that may use it, C++ that says whether it does."""


def excuse_hoisted_loads(program: Program, routine: Routine) -> None:
    operations = routine.operations
    for hoisted in list(_hoisted_loads(routine)):
        transfer, unused = operations[hoisted.load].transfer, f"unused{hoisted.load}"
        assert transfer
        transfer.site.traits.add("kHoisted")
        site = next(number for number, item in enumerate(program.sites) if item is transfer.site)
        routine.locals.append(Local(unused, f"bool {unused}", f"{unused} = false;"))
        operations[hoisted.load].before.append(f"{unused} = grid.races;")
        for use, condition in hoisted.uses.items():
            operations[use].before.append(
                f"if ({unused} && {condition}) {unused} = false, note_use(t, {site});"
            )


def _hoisted_loads(routine: Routine) -> Iterator[_Hoisted]:
    graph, operations = routine.graph, routine.operations
    writes = Counter(register for operation in operations for register in operation.writes)
    readers: dict[Register, list[int]] = defaultdict(list)
    for index, operation in enumerate(operations):
        for register in operation.inputs:
            readers[register].append(index)

    def uses_of(load: int, block: range) -> dict[int, str]:
        """Nothing, if the load is used whatever happens."""
        results, uses = list(operations[load].writes), dict[int, str]()
        for register in results:  # It grows.
            if writes[register] > 1 or len(results) > _MOST_HOISTED_RESULTS:
                return {}
            for index in readers[register]:
                user = operations[index]
                if condition := _condition_of_use(user, register):
                    uses[index] = "true" if index in uses else condition
                elif index not in block:
                    uses[index] = "true"
                elif user.has_sites or not user.writes:
                    return {}
                else:
                    results += (item for item in user.writes if item not in results)
        return uses

    for block in graph.blocks.values():
        for load in block:
            uses = uses_of(load, block) if _is_safe_anywhere(routine, operations[load]) else {}
            if uses and uses.keys().isdisjoint(_after_a_wait(graph, load, block)):
                yield _Hoisted(load, uses)


def _is_safe_anywhere(routine: Routine, operation: Operation) -> bool:
    if operation.name != "ld" or operation.waits or operation.guard or not operation.transfer:
        return False
    site, address = operation.transfer.site, operation.instruction.operands[1]
    return (
        site.access[0] == "Space::kShared"
        and not site.traits
        and isinstance(address, Address)
        and not str(routine.constants.resolve(address).base).startswith("%")
    )


def _condition_of_use(operation: Operation, register: Register) -> str | None:
    if operation.reads.count(register) != 1:
        return None
    if register in (choices := operation.choices):
        return operation.reads[-1].cpp if choices[0] == register else f"!{operation.reads[-1]}"
    negates = any(
        isinstance(item, Name) and item.negated for item in operation.instruction.operands
    )
    if operation.instruction.opcode in ("and.pred", "or.pred") and not negates:
        for other in set(operation.reads) - {register}:
            return other.cpp if operation.name == "and" else f"!{other}"
    return None


def _may_synchronize(operation: Operation) -> bool:
    is_plain = operation.name in ("ld", "st", "bra") and "release" not in operation.modifiers
    return operation.waits or operation.name == "call" or (operation.has_sites and not is_plain)


def _after_a_wait(graph: Graph, load: int, own_block: range) -> Iterator[int]:
    """The instructions before which the thread may have synchronized since the load."""
    pending, seen = [(own_block.start, load + 1, False)], set()
    while pending:
        block, start, waited = pending.pop()
        for index in range(start, graph.blocks[block].stop):
            if index == load:
                break
            if waited:
                yield index
            waited |= _may_synchronize(graph.operations[index])
        else:
            for successor in graph.successors[block]:
                if successor in graph.blocks and (successor, waited) not in seen:
                    seen.add((successor, waited))
                    pending.append((successor, successor, waited))
