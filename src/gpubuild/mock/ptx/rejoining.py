"""Finds where threads that skipped a __syncthreads() would join those that did not.

A thread that exits is not waited for, and that is no fault. One that goes on to the same work as
the others, having passed fewer barriers, has branched around one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from gpubuild.mock.ptx.flow import Effect, reachable
from gpubuild.mock.ptx.frame import Frame

_ENDS = ("bra", "brx", "ret", "exit", "trap")
_MOST_PLACES = 16


def rejoining_places(frame: Frame) -> list[Effect]:
    """The first access after each label from which no barrier can be reached."""
    effects = frame.effects
    if not frame.function.is_kernel or not any(map(_is_barrier, effects)):
        return []
    starts = sorted({0, *frame.labels_passed.values()})
    runs = {
        start: effects[start:end]
        for start, end in zip(starts, [*starts[1:], len(effects)], strict=True)
    }
    predecessors: dict[int, list[int]] = defaultdict(list)
    for start, run in runs.items():
        for successor in _successors(frame, start, run):
            predecessors[successor].append(start)
    with_barriers = (start for start, run in runs.items() if any(map(_may_wait, run)))
    before_barriers = reachable(with_barriers, predecessors)

    merged = _depending_on_the_path(effects)
    places = []
    for start, run in runs.items():
        accesses = [item for item in run if item.transfer and item.name != "shfl"]
        if start in before_barriers or not accesses:
            continue
        # The compiler merges a thread's last stores before an early exit with those of the others.
        # Their values or addresses then depend on the path, and prove nothing.
        suspects = accesses[:1] if accesses[0].name == "ld" else accesses
        if all(merged.isdisjoint(_inputs(item)) for item in suspects):
            places.append(accesses[0])
    return places[:_MOST_PLACES]


def _inputs(effect: Effect) -> list[str]:
    address = effect.transfer and effect.transfer.address
    return [*effect.reads, address] if address else effect.reads


def _depending_on_the_path(effects: list[Effect]) -> set[str]:
    writes = Counter(register for effect in effects for register in effect.writes)
    users: dict[str, list[str]] = defaultdict(list)
    for effect in effects:
        for register in _inputs(effect):
            users[register] += effect.writes
    return reachable((register for register, count in writes.items() if count > 1), users)


def _is_barrier(effect: Effect) -> bool:
    return effect.name in ("bar", "barrier") and "warp" not in effect.modifiers


def _may_wait(effect: Effect) -> bool:
    return _is_barrier(effect) or effect.name == "call"


def _successors(frame: Frame, start: int, run: list[Effect]) -> Iterator[int]:
    for effect in run:
        yield from (frame.labels_passed[label] for label in effect.targets)
    if not run or run[-1].name not in _ENDS or run[-1].guard:
        yield start + len(run)
