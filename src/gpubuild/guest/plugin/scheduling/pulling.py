"""Runs the tests of a shard that has no workers: whichever batches it gets from the queue."""

from collections import deque
from pathlib import Path

import pytest

from gpubuild.guest.plugin.internals import pytest_internals
from gpubuild.guest.plugin.recording.stream import EventStream
from gpubuild.guest.plugin.selection import COLLECTED
from gpubuild.guest.protocol import events
from gpubuild.guest.protocol.orders import Orders
from gpubuild.guest.sharing.batches import gathered, longest_first
from gpubuild.guest.sharing.claims import Claims
from gpubuild.guest.sharing.durations import Durations


class RecordedClaims(Claims):
    def __init__(self, stream: EventStream, orders: Orders) -> None:
        super().__init__(Path(orders.queue), orders.shard)
        self._stream = stream

    def claim(self, batch: str) -> bool:
        if won := super().claim(batch):
            self._stream.write(events.Claimed(batch))
        return won


class Puller:
    def __init__(self, stream: EventStream, orders: Orders) -> None:
        self._stream = stream
        self._orders = orders

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if COLLECTED not in session.stash or session.config.option.collectonly:
            return None
        collected, items = session.stash[COLLECTED], session.items
        seconds = Durations.load(self._orders.durations).estimates(collected.ids)
        waiting = deque(longest_first(gathered(collected.batches, [""] * len(items), seconds)))
        claims = RecordedClaims(self._stream, self._orders)
        while waiting:
            batch = waiting.popleft()
            if not claims.claim(batch.name):
                continue
            tests = [items[position] for position in batch.tests]
            # The next batch is claimed only once this one is done, so which it is can only be
            # guessed. Naming none would tear the session's fixtures down after every batch.
            likely = next((items[b.tests[0]] for b in waiting if claims.may_be_free(b.name)), None)
            pytest_internals.tear_down_for(session, tests[0])
            for item, following in zip(tests, [*tests[1:], likely], strict=True):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
        return True
