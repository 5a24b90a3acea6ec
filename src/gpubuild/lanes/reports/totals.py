"""The counts of outcomes for each lane, shard and device."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpubuild.guest.protocol.events import TestOutcome
from gpubuild.lanes.judging.records import LaneRecord
from gpubuild.lanes.judging.verdict import OUTCOME_WORDS
from gpubuild.lanes.text import aligned, brief

_MOST_TERMINAL_ROWS = 12


@dataclass(frozen=True)
class Table:
    """The first `labels` columns say what a row is about. The others hold numbers."""

    header: list[str]
    rows: list[list[str]]
    labels: int


@dataclass
class _Total:
    shards: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    counts: Counter[TestOutcome] = field(default_factory=Counter)
    seconds: float = 0.0


def totals_table(lanes: Sequence[LaneRecord], most_rows: int) -> Table:
    """To keep to `most_rows`, shards are folded together, and then devices."""
    for by_shard, by_device in ((True, True), (False, True), (False, False)):
        totals = _add_up(lanes, by_shard, by_device)
        if len(totals) <= most_rows:
            break
    labels = {
        "lane": [name for name, _, _ in totals],
        "GPUs": [gpus for _, gpus, _ in totals],
        "shard": [_named(total.shards, "shards") for _, _, total in totals],
        "device": [_named(total.devices, "devices") for _, _, total in totals],
    }
    labels = {title: cells for title, cells in labels.items() if any(cells)}
    columns = labels | {
        words: [str(total.counts[outcome]) for _, _, total in totals]
        for outcome, words in OUTCOME_WORDS.items()
        if outcome in ("passed", "failed") or any(total.counts[outcome] for _, _, total in totals)
    }
    columns["seconds"] = [f"{total.seconds:.1f}" for _, _, total in totals]
    rows = [[brief(cell) or "-" for cell in row] for row in zip(*columns.values(), strict=True)]
    return Table(list(columns), rows, len(labels))


def terminal_table(lanes: Sequence[LaneRecord]) -> str:
    """Empty if it would have one row, which the verdict's line already gives."""
    table = totals_table(lanes, _MOST_TERMINAL_ROWS)
    numbers = range(table.labels, len(table.header))
    return aligned([table.header, *table.rows], numbers) if len(table.rows) > 1 else ""


def natural_order(*names: str) -> list[tuple[bool, str]]:
    """A sort key that puts gw2 before gw10, and what has no name last."""
    return [(not name, re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)) for name in names]


def _add_up(
    lanes: Sequence[LaneRecord], by_shard: bool, by_device: bool
) -> list[tuple[str, str, _Total]]:
    by_lane: dict[tuple[str, str], defaultdict[tuple[str, str], _Total]] = {}
    for lane in lanes:
        totals = by_lane.setdefault((lane.name, lane.gpus), defaultdict(_Total))
        for result in lane.results:
            place = result.place
            total = totals[place.shard * by_shard, place.device * by_device]
            total.shards.add(place.shard)
            total.devices.add(place.device)
            total.counts[result.outcome] += 1
            total.seconds += result.seconds + sum(attempt.seconds for attempt in result.earlier)
    return [
        (name, gpus, totals[key])
        for (name, gpus), totals in by_lane.items()
        for key in sorted(totals, key=lambda key: natural_order(*key)) or [("", "")]
    ]


def _named(names: set[str], plural: str) -> str:
    names = names - {""}
    return f"{len(names)} {plural}" if len(names) > 1 else "".join(names)
