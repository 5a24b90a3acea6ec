"""Decides which test each worker runs next."""

import heapq
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from gpubuild.guest.sharing.batches import Batch

_LOOKAHEAD_A_WORKER = 8


@dataclass
class _Share:
    """What is left of the batch that a worker is on."""

    tests: deque[int] = field(default_factory=deque)
    seconds: float = 0.0
    divisible: bool = True


class Dispatcher:
    """`claim` says whether a batch is this process's to run, where shards compete for them."""

    def __init__(
        self,
        batches: Iterable[Batch],
        seconds: Sequence[float],
        claim: Callable[[str], bool] | None = None,
    ) -> None:
        self._waiting = deque(batches)
        self._returned: deque[Batch] = deque()
        self._seconds = seconds
        self._claim = claim
        self._shares: dict[Hashable, _Share] = {}

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._returned or any(map(self.has_share, self._shares)))

    def has_share(self, worker: Hashable) -> bool:
        return worker in self._shares and bool(self._shares[worker].tests)

    def next_for(
        self, worker: Hashable, busy_seconds: Callable[[], Mapping[Hashable, float]]
    ) -> int | None:
        """None if the others will finish sooner without this worker.

        `busy_seconds` tells how long each worker needs for the tests that it has been sent.
        """
        if not self.has_share(worker):
            loads = {
                other: seconds + self._shares.get(other, _Share()).seconds
                for other, seconds in busy_seconds().items()
            }
            batch = self._take(worker, loads) or self._steal(worker, loads)
            if batch is None:
                return None
            self._shares[worker] = _Share(deque(batch.tests), batch.seconds, batch.divisible)
        share = self._shares[worker]
        test = share.tests.popleft()
        share.seconds -= self._seconds[test]
        return test

    def give_back(self, worker: Hashable, unstarted: Iterable[int]) -> None:
        share = self._shares.pop(worker, _Share())
        if tests := [*unstarted, *share.tests]:
            self._returned.append(self._batch_of(tests, divisible=share.divisible))

    def _take(self, worker: Hashable, loads: Mapping[Hashable, float]) -> Batch | None:
        if self._returned:
            return self._returned.popleft()
        if self._claim is None:
            return self._falling_to(worker, loads)
        while self._waiting:
            batch = self._waiting.popleft()
            if self._claim(batch.name):
                return batch
        return None

    def _falling_to(self, worker: Hashable, loads: Mapping[Hashable, float]) -> Batch | None:
        """The first batch that this worker would get if each went to whoever is free first.

        xdist makes a worker take its next test before it starts the present one. Without looking
        ahead, the longest tests would queue up behind one another.
        """
        free_at = [(seconds, other != worker) for other, seconds in loads.items()]
        heapq.heapify(free_at)
        window = _LOOKAHEAD_A_WORKER * len(loads)
        for position, batch in enumerate(islice(self._waiting, window)):
            seconds, is_another = free_at[0]
            if not is_another:
                del self._waiting[position]
                return batch
            heapq.heapreplace(free_at, (seconds + batch.seconds, True))
        return self._waiting.pop() if len(self._waiting) > window else None

    def _steal(self, worker: Hashable, loads: Mapping[Hashable, float]) -> Batch | None:
        victims = [
            other
            for other, share in self._shares.items()
            if share.tests and share.divisible and loads.get(other, 0) > loads[worker]
        ]
        if not victims:
            return None
        share = self._shares[max(victims, key=loads.__getitem__)]
        half = [share.tests.pop() for _ in range((len(share.tests) + 1) // 2)]
        batch = self._batch_of(half[::-1], divisible=True)
        share.seconds -= batch.seconds
        return batch

    def _batch_of(self, tests: list[int], *, divisible: bool) -> Batch:
        return Batch("", tests, sum(self._seconds[test] for test in tests), divisible)
