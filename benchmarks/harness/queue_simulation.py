"""Shards on a simulated clock, with the real queue, event files, accounting and reports."""

import heapq
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from threading import Barrier
from unittest.mock import patch

from gpubuild.base.errors import GpubuildError
from gpubuild.guest.protocol import events
from gpubuild.guest.protocol.lane_names import SUITE
from gpubuild.guest.sharing.batches import batch_names, gathered, longest_first
from gpubuild.guest.sharing.claims import Claims
from gpubuild.lanes.judging import passes
from gpubuild.lanes.judging.accounting import account_for
from gpubuild.lanes.judging.records import LaneRecord
from gpubuild.lanes.judging.verdict import judge
from gpubuild.lanes.model import Invocation
from gpubuild.lanes.reports.writing import write_reports

_TESTS_A_FILE = 100
_SPAWN = get_context("spawn")


@dataclass
class Figures:
    batches: int = 0
    links: int = 0
    reads: int = 0
    names_read: int = 0
    over_ideal: float = 0.0
    merge_seconds: float = 0.0
    merge_mib: float = 0.0


def simulate(folder: Path, shards: int, tests: int) -> Figures:
    # A process for each step, so that the merge's peak memory is its own.
    with ProcessPoolExecutor(1, _SPAWN) as pool:
        figures = pool.submit(_run_shards, folder, shards, tests).result()
    with ProcessPoolExecutor(1, _SPAWN) as pool:
        figures.merge_seconds, figures.merge_mib = pool.submit(_merge, folder, tests).result()
    return figures


def race(folder: Path, processes: int, batches: int) -> list[int]:
    """How many batches each of several real processes won. Fails unless each was won once."""
    names = [f"batch {number}" for number in range(batches)]
    with _SPAWN.Manager() as manager, ProcessPoolExecutor(processes, _SPAWN) as pool:
        start = manager.Barrier(processes)
        racers = [pool.submit(_claim_all, folder, n, names, start) for n in range(processes)]
        won = [racer.result() for racer in racers]
    if sorted(name for own in won for name in own) != sorted(names):
        raise GpubuildError("a batch was claimed twice or never", fix=f"see {folder}")
    return list(map(len, won))


def _claim_all(folder: Path, shard: int, names: list[str], start: Barrier) -> list[str]:
    claims = Claims(folder, str(shard))
    start.wait()
    return list(filter(claims.claim, names))


def _run_shards(folder: Path, shards: int, tests: int) -> Figures:
    ids = [f"tests/test_{n // _TESTS_A_FILE}.py::test_case[{n}]" for n in range(tests)]
    chance = random.Random(0)
    seconds = [chance.lognormvariate(0, 1) for _ in ids]
    # As in a first run, the shards know nothing of the durations.
    groups, estimates = [""] * tests, [1.0] * tests
    names = batch_names(ids, groups, estimates, shards)
    batches = longest_first(gathered(names, groups, estimates))
    figures = Figures(batches=len(batches))

    class CountedClaims(Claims):
        def _news(self) -> list[str]:
            found = super()._news()
            figures.reads += 1
            figures.names_read += len(found)
            return found

    claims = [CountedClaims(folder / "queue", str(shard)) for shard in range(shards)]
    waiting = [iter(batches) for _ in claims]
    streams: list[list[events.Event]] = [[events.Shared("collection")] for _ in claims]
    free_at, clock = [(0.0, shard) for shard in range(shards)], 0.0
    with patch("os.link", wraps=os.link) as link:
        while free_at:
            clock, shard = heapq.heappop(free_at)
            if batch := next((b for b in waiting[shard] if claims[shard].claim(b.name)), None):
                streams[shard].append(events.Claimed(batch.name))
                for test in batch.tests:
                    step = events.Reported("passed", "", "", "", seconds[test], True, {})
                    streams[shard] += [events.Started(ids[test], clock), step, events.Finished()]
                    clock += seconds[test]
                heapq.heappush(free_at, (clock, shard))
    figures.links, figures.over_ideal = link.call_count, clock / (sum(seconds) / shards)
    _write_passes(folder / SUITE, events.Collected(ids, batches=names), streams)
    return figures


def _write_passes(lane: Path, collected: events.Event, streams: list[list[events.Event]]) -> None:
    shared = events.shared_folder(lane / "0")
    shared.mkdir(parents=True)
    (shared / "collection").write_bytes(events.encode(collected))
    for shard, stream in enumerate(streams):
        own = lane / str(shard)
        own.mkdir()
        (own / "main.jsonl").write_bytes(b"".join(map(events.encode, [*stream, events.Ended(0)])))
        passes.note(own, status=0, shard=str(shard))


def _merge(folder: Path, tests: int) -> tuple[float, float]:
    began = time.process_time()
    lane = LaneRecord(SUITE, "mock", ("H100",))
    account_for(lane, list(passes.read_passes(passes.pass_folders(folder / SUITE))))
    verdict = judge([lane], in_ci=False)
    write_reports(folder / "reports", Invocation("test_gpu", folder, folder, {}), [lane], verdict)
    seconds = time.process_time() - began
    if not verdict.passed or len(lane.tests) != tests:
        raise RuntimeError(f"{tests} tests were merged into: {verdict.summary}")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
