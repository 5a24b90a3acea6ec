"""Seeded properties of the batches and the dispatcher, on a model of xdist's workers."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

import pytest

from gpubuild.guest.sharing.batches import batch_names, gathered, longest_first
from gpubuild.guest.sharing.dispatch import Dispatcher
from gpubuild.guest.sharing.durations import file_of

SEEDS = range(150)


@dataclass
class Suite:
    ids: list
    groups: list
    seconds: list

    def batches(self, takers):
        names = batch_names(self.ids, self.groups, self.seconds, takers)
        return longest_first(gathered(names, self.groups, self.seconds))


def random_suite(chance, size=None, grouped=0.0):
    size = size or chance.choice([1, 2, 5, 30, 200])
    files, spread = chance.randint(1, 12), chance.choice([0, 1, 1.5, 2])
    return Suite(
        [f"test_{n * files // size}.py::test_{n}" for n in range(size)],
        [f"@{chance.randrange(4)}" if chance.random() < grouped else "" for _ in range(size)],
        [0.001 + chance.lognormvariate(0, spread) for _ in range(size)],
    )


@dataclass(eq=False)
class Worker:
    held: deque = field(default_factory=deque)
    since: float = 0.0
    dismissed: bool = False


class Pool:
    """A worker starts a test only once it holds the next, or is dismissed for good."""

    def __init__(self, dispatcher, count, expected, actual=None, dies=lambda: False):
        self.dispatcher, self.expected, self.actual = dispatcher, expected, actual or expected
        self.dies = dies
        self.workers = [Worker() for _ in range(count)]
        self.now = 0.0
        self.ran = []
        self.top_up_all()

    def top_up_all(self):
        for wanted in (1, 2):
            for worker in self.workers:
                self.top_up(worker, wanted)

    def top_up(self, worker, wanted):
        while len(worker.held) < wanted and not worker.dismissed:
            test = self.dispatcher.next_for(worker, self.busy_seconds)
            worker.dismissed = test is None
            worker.held.extend([] if test is None else [test])

    def busy_seconds(self):
        busy = {}
        for worker in (each for each in self.workers if not each.dismissed):
            first, *rest = [self.expected[test] for test in worker.held] or [0]
            busy[worker] = abs(first - (self.now - worker.since)) + sum(rest)
        return busy

    def next_end(self, worker):
        return worker.since + self.actual[worker.held[0]]

    def step(self):
        """False once no worker has a test."""
        worker = min((each for each in self.workers if each.held), key=self.next_end, default=None)
        if worker is None:
            return False
        self.now = worker.since = self.next_end(worker)
        self.ran.append((worker.held.popleft(), worker))
        if self.dies():
            self.dispatcher.give_back(worker, worker.held)
            self.workers[self.workers.index(worker)] = Worker(since=self.now)
            self.top_up_all()
        else:
            self.top_up(worker, 2)
        return True

    def finish(self):
        while self.step():
            pass
        assert self.dispatcher.is_empty
        return self


def pool_for(suite, count, claim=None, takers=None, **options):
    dispatcher = Dispatcher(suite.batches(takers or count), suite.seconds, claim)
    return Pool(dispatcher, count, suite.seconds, **options)


def test_a_batch_is_a_whole_group_or_a_short_run_of_one_file():
    for chance in map(random.Random, SEEDS):
        suite, takers = random_suite(chance, grouped=0.2), chance.randint(1, 8)
        batches = suite.batches(takers)
        assert sorted(test for batch in batches for test in batch.tests) == [*range(len(suite.ids))]
        for batch in batches:
            (group,) = {suite.groups[test] for test in batch.tests}
            assert batch.tests == sorted(batch.tests)
            assert batch.divisible == (not group)
            if group:
                assert len(batch.tests) == suite.groups.count(group)
            elif len(batch.tests) > 1:
                assert len({file_of(suite.ids[test]) for test in batch.tests}) == 1
                assert batch.seconds < sum(suite.seconds) / takers / 10


@pytest.mark.parametrize("death_rate", [0, 0.1, 1])
def test_every_test_runs_once_though_workers_die_and_estimates_are_wrong(death_rate):
    for chance in map(random.Random, SEEDS):
        suite = random_suite(chance, grouped=chance.choice([0, 0.3]))
        actual = chance.sample(suite.seconds, len(suite.seconds))
        deaths = iter([chance.random() < death_rate for _ in actual])
        pool = pool_for(suite, chance.randint(1, 8), actual=actual, dies=deaths.__next__).finish()
        assert sorted(test for test, _ in pool.ran) == [*range(len(actual))]


def test_shards_that_compete_for_batches_run_every_test_once_between_them():
    for chance in map(random.Random, SEEDS):
        suite, shards, claimed = random_suite(chance, grouped=0.1), chance.randint(2, 4), Counter()

        def claim(name, claimed=claimed):
            claimed[name] += 1
            return claimed[name] == 1

        def dies(chance=chance):
            return chance.random() < 0.1

        pools = [
            pool_for(suite, chance.randint(1, 3), claim, shards, dies=dies) for _ in range(shards)
        ]
        for _ in suite.ids:
            chance.choice(pools).step()
        ran = [test for pool in pools for test, _ in pool.finish().ran]
        assert sorted(ran) == [*range(len(suite.ids))]


def test_a_group_runs_in_order_on_one_worker():
    for chance in map(random.Random, SEEDS):
        suite = random_suite(chance, grouped=0.5)
        actual = chance.sample(suite.seconds, len(suite.seconds))
        by_group = defaultdict(list)
        for test, worker in pool_for(suite, chance.randint(2, 8), actual=actual).finish().ran:
            by_group[suite.groups[test]].append((test, worker))
        for tests, workers in (zip(*ran, strict=True) for name, ran in by_group.items() if name):
            assert list(tests) == sorted(tests)
            assert len(set(workers)) == 1


@pytest.mark.parametrize("count", [2, 4, 8, 32])
def test_known_durations_are_split_within_a_tenth_of_the_ideal(count):
    worst = 0
    for chance in map(random.Random, SEEDS[:40]):
        suite = random_suite(chance, size=count * chance.choice([12, 30]))
        ideal = max(sum(suite.seconds) / count, *suite.seconds)
        worst = max(worst, pool_for(suite, count).finish().now / ideal)
    assert worst < 1.1
