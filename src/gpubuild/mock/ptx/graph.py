"""The basic blocks of one function. Each goes by the index of its first instruction."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpubuild.mock.ptx.flow import Effect, reachable

_ENDS = ("bra", "brx", "ret", "exit", "trap")


@dataclass(frozen=True)
class Fork:
    """A block that ends in a choice of paths which all meet again."""

    block: int
    join: int
    between: frozenset[int]
    """The blocks on those paths. In a loop, the fork's own can be one."""


class Graph:
    def __init__(self, effects: Sequence[Effect], labels: Mapping[str, int]) -> None:
        self.effects = effects
        self._exit = len(effects)
        after_ends = (index for index, effect in enumerate(effects, 1) if effect.name in _ENDS)
        starts = sorted({0, *labels.values(), *after_ends} - {self._exit})
        self.blocks = {
            start: range(start, end)
            for start, end in zip(starts, [*starts[1:], self._exit], strict=False)
        }
        self.successors = {start: sorted(set(self._next(start, labels))) for start in starts}
        self.predecessors: dict[int, list[int]] = defaultdict(list)
        for start, successors in self.successors.items():
            for successor in successors:
                self.predecessors[successor].append(start)

    def effects_in(self, block: int) -> list[Effect]:
        return [self.effects[index] for index in self.blocks.get(block, ())]

    @cached_property
    def forks(self) -> list[Fork]:
        joins = self._nearest_post_dominators()
        return [
            Fork(block, joins[block], self._between(block, joins[block]))
            for block, successors in self.successors.items()
            if len(successors) > 1 and joins.get(block, self._exit) != self._exit
        ]

    def _next(self, block: int, labels: Mapping[str, int]) -> Iterator[int]:
        end = self.blocks[block].stop
        last = self.effects[end - 1]
        yield from (labels[label] for label in last.targets)
        if last.name in _ENDS and not last.targets:
            yield self._exit
        if last.name not in _ENDS or last.guard:
            yield end

    def _between(self, block: int, join: int) -> frozenset[int]:
        ending_there = ChainMap[int, list[int]]({join: []}, self.successors)
        return frozenset(reachable(self.successors[block], ending_there) - {join})

    def _nearest_post_dominators(self) -> dict[int, int]:
        ending = sorted(reachable([self._exit], self.predecessors), reverse=True)
        bits = {block: 1 << number for number, block in enumerate(ending)}
        everything = (1 << len(ending)) - 1
        passes = dict.fromkeys(ending, everything) | {self._exit: bits[self._exit]}
        changed = True
        while changed:
            changed = False
            for block in ending[1:]:
                common = everything
                for successor in self.successors[block]:
                    common &= passes.get(successor, everything)
                changed |= passes[block] != common | bits[block]
                passes[block] = common | bits[block]
        owners = {passed: block for block, passed in passes.items()}
        return {block: owners[passes[block] ^ bits[block]] for block in ending[1:]}
