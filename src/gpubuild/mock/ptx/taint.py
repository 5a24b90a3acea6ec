"""Lists the steps by which native/kernel/unwritten.h follows values that were never written.

When in doubt a result is clean: that can miss a fault, but cannot invent one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpubuild.mock.ptx.flow import Effect, Transfer, reachable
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

    def start_function(self, effects: Sequence[Effect]) -> None:
        """Number the registers that a load can reach."""
        targets: dict[str, list[str]] = defaultdict(list)
        loaded: list[str | None] = []
        for effect in effects:
            if effect.name in ("ld", "ldu") and effect.transfer:
                if effect.transfer.site.access[0] not in _UNFOLLOWED_SPACES:
                    loaded += effect.writes
            elif effect.name == "shfl" or not effect.has_sites:
                for register in effect.reads:
                    targets[register] += effect.writes
        registers = [_SCRATCH, *sorted(reachable(loaded, targets))]
        self._numbers = {register: number for number, register in enumerate(registers, 1)}
        self.register_count = max(self.register_count, len(registers) + 1)

    def may_be_tainted(self, register: str | None) -> bool:
        return register in self._numbers

    def end_run(self) -> str:
        """C++ for the end of a run of straight code."""
        if self.rows[-1] == _BOUNDARY:
            return ""
        self.rows.append(_BOUNDARY)
        return f"{_IF_FOLLOWED} follow(t, {len(self.rows) - 1}); "

    def add(self, effect: Effect) -> str:
        """Returns any C++ that has to come before the instruction."""
        targets = [register for register in effect.writes if self.may_be_tainted(register)]
        if effect.branch_site is not None:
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
        elif targets and (choices := _choices(effect)) and any(map(self.may_be_tainted, choices)):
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
        if effect.has_sites or not 0 < len(reads) <= 3 or _mixes_in_a_constant(effect):
            yield self._row("Move", target)
        elif effect.name in ("selp", "slct"):
            yield self._row("Compute", target, reads[-1])
        elif (
            effect.name in _MOVES
            or (effect.name == "cvt" and (len(reads) > 1 or not effect.has_floats))
            or (effect.name in ("set", "setp") and {"and", "or"} & set(effect.modifiers))
        ):
            yield self._row("Move", target, *(reads * 3)[:3])
        else:
            yield self._row("Compute", target, *reads)

    def _row(self, kind: str, *fields: str | int | None) -> str:
        numbers = (item if isinstance(item, int) else self._numbers.get(item, 0) for item in fields)
        return f"{{Step::k{kind}, {', '.join(map(str, numbers))}}}"


def _choices(effect: Effect) -> list[str | None]:
    """The registers that a plain `selp` chooses between."""
    sources = effect.instruction.operands[1:]
    names = [source for source in sources if isinstance(source, Name) and not source.negated]
    if effect.name != "selp" or effect.guard or len(names) != len(effect.reads):
        return []
    reads = iter(effect.reads)
    *choices, condition = (next(reads) if source in names else None for source in sources)
    return choices if condition else []


def _mixes_in_a_constant(effect: Effect) -> bool:
    """As when a bit field is set in a fresh word."""
    sources = effect.instruction.operands[1:]
    if effect.name == "mov" and sources and isinstance(sources[0], Group):
        sources = sources[0].items
    elif effect.name == "bfi":
        sources = sources[:2]
    elif effect.name != "or":
        return False
    return not all(isinstance(source, Name) for source in sources)
