"""Finds uses of a variable that no path gives a first value, such as a sum that is never zeroed."""

from collections import defaultdict
from collections.abc import Sequence

from gpubuild.mock.ptx.flow import Effect, choices_of, reachable
from gpubuild.mock.ptx.syntax import Name
from gpubuild.mock.ptx.taint import mixes_in_a_constant, only_moves_bits


def uses_of_unset_variables(effects: Sequence[Effect]) -> list[int]:
    """The instructions that store, or branch on, a result of arithmetic on such a variable."""
    users: dict[str, list[Effect]] = defaultdict(list)
    for effect in effects:
        for register in effect.reads:
            users[register].append(effect)
    may_be_set: set[str] = set()
    pending = list(reversed(effects))
    while pending:
        effect = pending.pop()
        for register in set(_sets(effect, may_be_set)) - may_be_set:
            may_be_set.add(register)
            pending += users[register]

    # A mere copy may be of padding.
    computed = (item for effect in effects if _computes(effect) for item in effect.writes)
    results = {
        register: [item for user in using for item in user.writes if item not in may_be_set]
        for register, using in users.items()
    }
    rubbish = reachable((item for item in computed if item not in may_be_set), results)
    return [
        index
        for index, effect in enumerate(effects)
        if not rubbish.isdisjoint(_needs(effect, may_be_set))
    ]


def _computes(effect: Effect) -> bool:
    return not (effect.has_sites or effect.name in ("selp", "slct") or only_moves_bits(effect))


def _sets(effect: Effect, may_be_set: set[str]) -> list[str]:
    if effect.name == "shfl" and effect.transfer:
        source, result = effect.transfer.registers
        is_set = source is None or source in may_be_set
        return [register for register in effect.writes if is_set or register != result]
    if choices := choices_of(effect):
        is_set = effect.reads[-1] in may_be_set and any(
            choice is None or choice in may_be_set for choice in choices
        )
    elif _computes(effect):
        is_set = may_be_set.issuperset(effect.reads)
    else:
        is_set = (
            effect.has_sites
            or not effect.reads
            or mixes_in_a_constant(effect)
            or not all(isinstance(item, Name) for item in effect.instruction.operands)
            or not may_be_set.isdisjoint(effect.reads)
        )
    return effect.writes if is_set else []


def _needs(effect: Effect, may_be_set: set[str]) -> Sequence[str | None]:
    if _computes(effect) and not effect.guard and may_be_set.intersection(effect.writes):
        return effect.reads  # The result joins those of other paths, and is lost from sight.
    if effect.targets:
        return [effect.guard]
    if effect.guard or not effect.transfer or effect.name == "shfl":
        return []
    values = () if effect.name in ("ld", "ldu") else effect.transfer.registers
    return [effect.transfer.address, *values]
