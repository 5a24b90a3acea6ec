"""Cuts a suite into the batches that workers and shards take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gpubuild.guest.sharing.durations import file_of

# More would balance better, and set a module's fixtures up more often.
_BATCHES_A_TAKER = 16


@dataclass
class Batch:
    name: str
    tests: list[int] = field(default_factory=list)
    """Positions in the collection."""
    seconds: float = 0.0
    divisible: bool = True


def batch_names(
    ids: Sequence[str], groups: Sequence[str], seconds: Sequence[float], takers: int
) -> list[str]:
    """A name for each test: its group's, or that of the first test in a short run of one file."""
    longest = sum(seconds) / (takers * _BATCHES_A_TAKER)
    names, name, so_far = [], "", 0.0
    for node, group, own in zip(ids, groups, seconds, strict=True):
        if not group:
            if not name or file_of(node) != file_of(name) or so_far + own > longest:
                name, so_far = node, 0.0
            so_far += own
        names.append(group or name)
    return names


def gathered(names: Sequence[str], groups: Sequence[str], seconds: Sequence[float]) -> list[Batch]:
    batches: dict[str, Batch] = {}
    for position, name in enumerate(names):
        batch = batches.get(name) or batches.setdefault(name, Batch(name))
        batch.tests.append(position)
        batch.seconds += seconds[position]
        batch.divisible &= not groups[position]
    return list(batches.values())


def longest_first(batches: Iterable[Batch]) -> list[Batch]:
    return sorted(batches, key=lambda batch: -round(batch.seconds, 6))
