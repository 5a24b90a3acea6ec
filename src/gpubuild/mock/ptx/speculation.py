"""Finds what the compiler loads although the source may not, so that it causes no false alarm."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpubuild.mock.ptx.flow import Effect, choices_of
from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.graph import Graph
from gpubuild.mock.ptx.syntax import Address, Group, Instruction, Name

_VECTOR_LOAD = re.compile(r"(ld(?:\.global|\.shared)?(?:\.nc)?)\.v[248](\.[bsuf](8|16|32|64))")
_MOST_HOISTED_RESULTS = 8


def without_unused_elements(frame: Frame, instruction: Instruction) -> list[Instruction]:
    """Three aligned floats are loaded as four, even if the fourth lies past the end."""
    found = _VECTOR_LOAD.fullmatch(instruction.opcode)
    match instruction.operands:
        case [Group(_, items), Address(base, offset)] if found:
            size = int(found[3]) // 8
            used = [(index * size, item) for index, item in enumerate(items) if frame.is_used(item)]
            if 0 < len(used) < len(items) and Name(str(base)) not in items:
                return [
                    replace(
                        instruction,
                        opcode=found[1] + found[2],
                        operands=(item, Address(base, offset + skipped)),
                        part_of=(skipped, size * len(items)) if skipped == used[0][0] else None,
                    )
                    for skipped, item in used
                ]
    return [instruction]


@dataclass(frozen=True)
class Hoisted:
    """A load from a fixed place in shared memory. It races only if its value is then used."""

    load: int
    uses: dict[int, str]
    """For each instruction that may use it, C++ that says whether it does."""


def hoisted_loads(frame: Frame, graph: Graph) -> Iterator[Hoisted]:
    effects = graph.effects
    writes = Counter(register for effect in effects for register in effect.writes)
    readers: dict[str, list[int]] = defaultdict(list)
    for index, effect in enumerate(effects):
        for register in effect.inputs:
            readers[register].append(index)

    def uses_of(load: int, block: range) -> dict[int, str]:
        """Nothing, if the load is used whatever happens."""
        results, uses = list(effects[load].writes), dict[int, str]()
        for register in results:  # It grows.
            if writes[register] > 1 or len(results) > _MOST_HOISTED_RESULTS:
                return {}
            for index in readers[register]:
                user = effects[index]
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
            uses = uses_of(load, block) if _is_safe_anywhere(frame, effects[load]) else {}
            if uses and uses.keys().isdisjoint(_after_a_wait(graph, load, block)):
                yield Hoisted(load, uses)


def _is_safe_anywhere(frame: Frame, effect: Effect) -> bool:
    if effect.name != "ld" or effect.waits or effect.guard or not effect.transfer:
        return False
    site, address = effect.transfer.site, effect.instruction.operands[1]
    return (
        site.access[0] == "Space::kShared"
        and not site.traits
        and isinstance(address, Address)
        and not str(frame.constants.resolve(address).base).startswith("%")
    )


def _condition_of_use(effect: Effect, register: str) -> str | None:
    if effect.reads.count(register) != 1:
        return None
    if register in (choices := choices_of(effect)):
        return effect.reads[-1] if choices[0] == register else f"!{effect.reads[-1]}"
    negates = any(isinstance(item, Name) and item.negated for item in effect.instruction.operands)
    if effect.instruction.opcode in ("and.pred", "or.pred") and not negates:
        for other in set(effect.reads) - {register}:
            return other if effect.name == "and" else f"!{other}"
    return None


def _may_synchronize(effect: Effect) -> bool:
    is_plain = effect.name in ("ld", "st", "bra") and "release" not in effect.modifiers
    return effect.waits or effect.name == "call" or (effect.has_sites and not is_plain)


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
            waited |= _may_synchronize(graph.effects[index])
        else:
            for successor in graph.successors[block]:
                if successor in graph.blocks and (successor, waited) not in seen:
                    seen.add((successor, waited))
                    pending.append((successor, successor, waited))
