"""Whether two failure rates differ by more than chance."""

import math
from collections.abc import Sequence
from statistics import NormalDist

LEVEL = 0.05
POWER = 0.8


def fisher_exact(bad_a: int, runs_a: int, bad_b: int, runs_b: int) -> float:
    """Two-sided: the chance of a split of the failures that is no likelier than this one."""
    bad = bad_a + bad_b
    # Whole numbers, so that equally likely splits compare as equal.
    ways = [math.comb(runs_a, k) * math.comb(runs_b, bad - k) for k in range(bad + 1)]
    return sum(count for count in ways if count <= ways[bad_a]) / sum(ways)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts them, in their order, so that LEVEL bounds the chance of even one false finding."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


def could_differ(runs_a: int, runs_b: int) -> bool:
    """Whether any result of so many runs would count as a difference."""
    return fisher_exact(runs_a, runs_a, 0, runs_b) < LEVEL


def runs_needed(rate_a: float, rate_b: float) -> int | None:
    """Roughly the runs of each arm that would show these rates to differ, with POWER's chance.

    The normal approximation, with the continuity correction that fits it to Fisher's test.
    """
    gap, mean = abs(rate_a - rate_b), (rate_a + rate_b) / 2
    if not gap:
        return None
    quantile = NormalDist().inv_cdf
    if_same = quantile(1 - LEVEL / 2) * math.sqrt(2 * mean * (1 - mean))
    if_apart = quantile(POWER) * math.sqrt(rate_a * (1 - rate_a) + rate_b * (1 - rate_b))
    plain = ((if_same + if_apart) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)


def highest_unseen_rate(runs: int) -> float:
    """A failure more frequent than this would have shown in so many runs, but for LEVEL."""
    return 1 - math.pow(LEVEL, 1 / runs)
