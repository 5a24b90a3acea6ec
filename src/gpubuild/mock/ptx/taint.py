"""Lists the steps by which native/kernel/unwritten.h follows values that were never written.

When in doubt a result is clean: that can miss a fault, but cannot invent one.
"""

from collections import defaultdict
from collections.abc import Iterator

from gpubuild.mock.ptx.flow import Effect, Transfer, choices_of, reachable
from gpubuild.mock.ptx.graph import Graph
from gpubuild.mock.ptx.syntax import Group, Name

# These put bits side by side or mask them, so one clean source may make the result useful.
_MOVES = {"mov", "cvta", "and", "or", "lop3", "prmt", "bfi", "bfe", "shf", "shl", "shr"}
_UNFOLLOWED_SPACES = {"Space::kConst", "Space::kParam"}
_SCRATCH = "scratch"
_BOUNDARY = "{Step::kBoundary}"
_IF_FOLLOWED = "if (!PTX_LIKELY(!t.followed))"
FORGET = f"{_IF_FOLLOWED} stop_following(t); "
"""Goes around calls, as the shadow holds the registers of one function."""


class Steps:
    def __init__(self) -> None:
        self.rows = [_BOUNDARY]
        self.register_count = 1
        self._numbers: dict[str | None, int] = {}
        self._selects: dict[int, str] = {}
        self._selected: dict[int, set[str]] = {}

    def start_function(self, graph: Graph) -> None:
        """Number the registers that a load or a shuffle can reach."""
        effects = graph.effects
        targets = self._find_selects(graph)
        loaded: list[str | None] = []
        for effect in effects:
            if effect.name in ("ld", "ldu") and effect.transfer:
                if effect.transfer.site.access[0] not in _UNFOLLOWED_SPACES:
                    loaded += effect.writes
            elif effect.name == "shfl" and effect.transfer:
                loaded.append(effect.transfer.registers[1])
            elif not effect.has_sites:
                for register in effect.reads:
                    targets[register] += effect.writes
        registers = [_SCRATCH, *sorted(reachable(loaded, targets))]
        self._numbers = {register: number for number, register in enumerate(registers, 1)}
        self.register_count = max(self.register_count, len(registers) + 1)

    def _find_selects(self, graph: Graph) -> dict[str, list[str]]:
        """A branch that only chooses values, as those in `sinf` do, passes its taint on to them.

        Until its paths meet, the taint waits in a register that is named after that place.
        """
        self._selects, self._selected = {}, defaultdict(set)
        targets: dict[str, list[str]] = defaultdict(list)
        readers: dict[str, set[int]] = defaultdict(set)
        for block in graph.blocks:
            for effect in graph.effects_in(block):
                for register in effect.inputs:
                    readers[register].add(block)
        outward = {
            block
            for block in graph.blocks
            if not all(map(_has_no_outward_effect, graph.effects_in(block)))
        }
        for fork in graph.forks:
            branch = graph.blocks[fork.block][-1]
            if (guard := graph.effects[branch].guard) and fork.between.isdisjoint(outward):
                chosen = {
                    register
                    for block in fork.between
                    for effect in graph.effects_in(block)
                    for register in effect.writes
                    if not readers[register] <= fork.between
                }
                self._selects[branch] = choice = _choice_at(fork.join)
                self._selected[fork.join] |= chosen
                targets[guard].append(choice)
                targets[choice] += chosen
        return targets

    def may_be_tainted(self, register: str | None) -> bool:
        return register in self._numbers

    def end_run(self) -> str:
        """C++ for the end of a run of straight code."""
        if self.rows[-1] == _BOUNDARY:
            return ""
        self.rows.append(_BOUNDARY)
        return f"{_IF_FOLLOWED} follow(t, {len(self.rows) - 1}); "

    def add(self, index: int, effect: Effect) -> str:
        """Returns any C++ that has to come before the instruction."""
        if self.may_be_tainted(choice := _choice_at(index)):
            chosen = sorted(self._selected[index])
            self.rows += (self._row("Decided", item, choice) for item in chosen)
            self.rows.append(self._row("Move", choice))
        targets = [register for register in effect.writes if self.may_be_tainted(register)]
        if effect.branch_site is not None and (choice := self._selects.get(index, "")):
            self.rows.append(self._row("Compute", choice, choice, effect.guard))
        elif effect.branch_site is not None:
            for register in filter(self.may_be_tainted, [effect.guard, *effect.reads]):
                self.rows.append(self._row("Branch", None, register, effect.branch_site))
        elif transfer := effect.transfer:
            start = len(self.rows)
            self.rows += self._transfer(effect.name, transfer)
            if len(self.rows) > start:
                transfer.site.steps = range(start, len(self.rows))
            moved = transfer.registers if effect.name in ("ld", "ldu") else ()
            moved = transfer.registers[1:] if effect.name == "shfl" else moved
            self.rows += (self._row("Move", target) for target in targets if target not in moved)
        elif targets and (choices := choices_of(effect)) and any(map(self.may_be_tainted, choices)):
            condition = effect.reads[-1]
            self.rows.append(self._row("Select", targets[0], *choices, condition))
            return f"{_IF_FOLLOWED} follow_choice(t, {len(self.rows) - 1}, {condition}); "
        else:
            for target in targets:
                if effect.guard:  # It may or may not have run.
                    self.rows += self._result(effect, _SCRATCH)
                    self.rows.append(self._row("Move", target, target, _SCRATCH, _SCRATCH))
                else:
                    self.rows += self._result(effect, target)
        return ""

    def _transfer(self, name: str, transfer: Transfer) -> Iterator[str]:
        if name == "shfl":
            source, result = transfer.registers
            if self.may_be_tainted(result):
                yield self._row("Shuffle", result, source)
            return
        if self.may_be_tainted(transfer.address):
            yield self._row("Operand", None, transfer.address)
        size = transfer.element_bytes
        for index, register in enumerate(transfer.registers):
            if not self.may_be_tainted(register):
                continue
            if name in ("ld", "ldu"):
                yield self._row("Load", register, None, index * size, size)
            elif name == "st":
                yield self._row("Store", None, register, index * size, size)
            else:
                yield self._row("Operand", None, register)

    def _result(self, effect: Effect, target: str) -> Iterator[str]:
        reads = effect.reads
        if effect.has_sites or not 0 < len(reads) <= 3 or mixes_in_a_constant(effect):
            yield self._row("Move", target)
        elif effect.name in ("selp", "slct"):
            yield self._row("Compute", target, reads[-1])
        elif only_moves_bits(effect):
            yield self._row("Move", target, *(reads * 3)[:3])
        else:
            yield self._row("Compute", target, *reads)

    def _row(self, kind: str, *fields: str | int | None) -> str:
        numbers = (item if isinstance(item, int) else self._numbers.get(item, 0) for item in fields)
        return f"{{Step::k{kind}, {', '.join(map(str, numbers))}}}"


def _choice_at(join: int) -> str:
    return f"choice {join}"


def _has_no_outward_effect(effect: Effect) -> bool:
    is_local = effect.name == "st" and "local" in effect.modifiers
    return (
        effect.name != "call"
        and not effect.waits
        and (not effect.has_sites or effect.name in ("bra", "ld") or is_local)
    )


def only_moves_bits(effect: Effect) -> bool:
    return (
        effect.name in _MOVES
        or (effect.name == "cvt" and (len(effect.reads) > 1 or not effect.has_floats))
        or (effect.name in ("set", "setp") and not {"and", "or"}.isdisjoint(effect.modifiers))
    )


def mixes_in_a_constant(effect: Effect) -> bool:
    """As when a bit field is set in a fresh word."""
    sources = effect.instruction.operands[1:]
    if effect.name == "mov" and sources and isinstance(sources[0], Group):
        sources = sources[0].items
    elif effect.name == "bfi":
        sources = sources[:2]
    elif effect.name != "or":
        return False
    return not all(isinstance(source, Name) for source in sources)
