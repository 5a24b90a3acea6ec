"""The basic blocks of one routine. Each goes by the index of its first operation."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from gpubuild.mock.ptx.ir.operations import Operation

_Node = TypeVar("_Node")
_ENDS = ("bra", "brx", "ret", "exit", "trap")


def reachable(starts: Iterable[_Node | None], edges: Mapping[_Node, Sequence[_Node]]) -> set[_Node]:
    found = {start for start in starts if start is not None}
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


@dataclass(frozen=True)
class Fork:
    """A block that ends in a choice of paths which all meet again."""

    block: int
    join: int
    between: frozenset[int]
    """The blocks on those paths. In a loop, the fork's own can be one."""


class Graph:
    def __init__(self, operations: Sequence[Operation], labels: Mapping[str, int]) -> None:
        self.operations = operations
        self._exit = len(operations)
        after_ends = (
            index for index, operation in enumerate(operations, 1) if operation.name in _ENDS
        )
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

    def operations_in(self, block: int) -> list[Operation]:
        return [self.operations[index] for index in self.blocks.get(block, ())]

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
        last = self.operations[end - 1]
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
