"""Finds where threads that skipped a __syncthreads() would join those that did not.

A thread that exits is not waited for, and that is no fault. But where the paths around a barrier
meet again, all threads must have passed as many barriers by their nth visit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpubuild.mock.ptx.flow import Effect, reachable
from gpubuild.mock.ptx.graph import Fork, Graph
from gpubuild.mock.ptx.syntax import Integer


@dataclass(frozen=True)
class Join:
    """It and its barriers are indices of instructions."""

    place: int
    barriers: list[int]
    only_after_waiting: bool = False
    """A thread that gets here without passing any of them may be leaving early."""


def joins_in(graph: Graph) -> Iterator[Join]:
    effects = graph.effects
    barriers = {
        block: found
        for block, indices in graph.blocks.items()
        if (found := [index for index in indices if _is_syncthreads(effects[index])])
    }
    if not barriers:
        return
    forks_at: dict[int, list[Fork]] = defaultdict(list)
    for fork in graph.forks:
        if not fork.between.isdisjoint(barriers):
            forks_at[fork.join].append(fork)

    def barriers_of(forks: list[Fork]) -> list[int]:
        blocks = {block for fork in forks for block in fork.between}
        return sorted(index for block in blocks for index in barriers.get(block, ()))

    before_barriers = reachable(barriers, graph.predecessors)
    merged = _depending_on_the_path(effects)
    for place, forks in forks_at.items():
        inside = {block for fork in forks for block in (fork.block, *fork.between)}
        if not inside.issuperset(graph.predecessors[place]):
            continue  # As at the top of a loop, which each thread may repeat as it likes.
        skippable = barriers_of(forks)
        if place in before_barriers:
            yield Join(place, skippable)
            continue
        # What comes before a barrier in the source is an early exit from that barrier's loop.
        work = [
            effect
            for effect in _work_from(graph, place)
            if not any(_is_above(effect, effects[index]) for index in skippable)
        ]
        loop_tests = [fork for fork in forks if fork.block in fork.between]
        if any(not _may_be_merged(effect, merged) for effect in work):
            yield Join(place, skippable)
        elif work and len({graph.effects_in(fork.block)[-1].origin for fork in loop_tests}) == 1:
            yield Join(place, barriers_of(loop_tests), only_after_waiting=True)


def _is_syncthreads(effect: Effect) -> bool:
    if effect.name not in ("bar", "barrier") or "warp" in effect.modifiers:
        return False
    operands = effect.instruction.operands
    return (operands[1:-1] if "red" in effect.modifiers else operands) == (Integer(0),)


def _work_from(graph: Graph, block: int) -> Iterator[Effect]:
    """The accesses and the choice that every thread makes from here."""
    seen = set()
    while block in graph.blocks and block not in seen:
        seen.add(block)
        for effect in graph.effects_in(block):
            if effect.transfer or (effect.targets and effect.guard):
                yield effect
        block, *others = graph.successors[block]
        if others:
            return


def _is_above(effect: Effect, other: Effect) -> bool:
    for own, others in zip(reversed(effect.origin), reversed(other.origin), strict=False):
        if own != others:
            return own.file == others.file and own.line < others.line
    return False


def _may_be_merged(effect: Effect, merged: set[str]) -> bool:
    """The compiler merges a thread's last accesses before an early exit with those of the others.

    Their values or addresses then depend on the path.
    """
    return effect.name in ("ld", "st") and not merged.isdisjoint(effect.inputs)


def _depending_on_the_path(effects: Sequence[Effect]) -> set[str]:
    writes = Counter(register for effect in effects for register in effect.writes)
    users: dict[str, list[str]] = defaultdict(list)
    for effect in effects:
        for register in effect.inputs:
            users[register] += effect.writes
    return reachable((register for register, count in writes.items() if count > 1), users)
