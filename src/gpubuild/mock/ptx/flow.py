"""Where the values of one function go, from register to register."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from gpubuild.mock.ptx.constants import ConstantAddresses
from gpubuild.mock.ptx.sites import Site
from gpubuild.mock.ptx.syntax import Address, Instruction, Name

_Node = TypeVar("_Node")
_FLOAT_ARITHMETIC = {"add", "sub", "mul", "fma", "div", "min", "max"}
_ATOMIC_FUNCTION = re.compile(r"\datomic[A-Z]")


@dataclass
class Transfer:
    """What a load, a store, an atomic or a shuffle moves. None stands for what is no register."""

    site: Site
    registers: Sequence[str | None]
    """The elements loaded or stored, an atomic's operands, or a shuffle's source and result."""
    element_bytes: int = 0
    address: str | None = None


@dataclass
class Effect:
    """What one instruction does. Registers go by their C++ names."""

    instruction: Instruction
    guard: str | None = None
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    """The labels that it may branch to."""
    has_sites: bool = False
    waits: bool = False
    """Whether other threads may run during it."""
    transfer: Transfer | None = None
    branch_site: int | None = None

    def __post_init__(self) -> None:
        self.name, *self.modifiers = self.instruction.opcode.split(".")
        self.origin = self.instruction.origin

    @property
    def inputs(self) -> set[str]:
        """All the registers that it depends on."""
        address = self.transfer.address if self.transfer else None
        return {register for register in (*self.reads, self.guard, address) if register}

    @property
    def has_floats(self) -> bool:
        return any(word.startswith(("f1", "f3", "f6", "bf", "tf")) for word in self.modifiers)


def choices_of(effect: Effect) -> list[str | None]:
    """The registers that a plain `selp` chooses between."""
    sources = effect.instruction.operands[1:]
    names = [source for source in sources if isinstance(source, Name) and not source.negated]
    if effect.name != "selp" or effect.guard or len(names) != len(effect.reads):
        return []
    reads = iter(effect.reads)
    *choices, condition = (next(reads) if source in names else None for source in sources)
    return choices if condition else []


def reachable(starts: Iterable[_Node | None], edges: Mapping[_Node, Sequence[_Node]]) -> set[_Node]:
    found = {start for start in starts if start is not None}
    pending = list(found)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def never_subnormal(effects: Sequence[Effect]) -> set[str]:
    """The registers that only get floats which are flushed to zero already, or were halves."""
    flushed, others = set[str](), set[str]()
    for effect in effects:
        flushes = effect.name in _FLOAT_ARITHMETIC and {"ftz", "f32"} <= set(effect.modifiers)
        widens = effect.name == "cvt" and effect.modifiers[-2:] == ["f32", "f16"]
        (flushed if flushes or widens else others).update(effect.writes)
    return flushed - others


def mark_flag_reads(effects: Sequence[Effect], constants: ConstantAddresses) -> None:
    """Find the loads that are meant to run beside other threads' atomics and volatile stores.

    They are volatile loads that decide a branch, and plain ones that peek ahead of an atomic. Any
    other volatile load reads data, as in a reduction that takes a warp to run in step.
    """
    sources: dict[str, list[str]] = defaultdict(list)
    conditions: list[str | None] = []
    guesses: list[str | None] = []
    for effect in effects:
        if not (effect.name in _FLOAT_ARITHMETIC and effect.has_floats):
            for register in effect.writes:
                sources[register] += effect.reads
        if effect.name in ("bra", "brx"):
            conditions += [effect.guard, *effect.reads]
        elif effect.name == "st" and effect.transfer is None:  # Out of sight: it may be tested.
            conditions += effect.reads
        elif effect.name == "atom" and "cas" in effect.modifiers and effect.transfer:
            guesses.append(effect.transfer.registers[0])
    deciding, guessing = reachable(conditions, sources), reachable(guesses, sources)

    atomics_ahead: set[Address] = set()
    calls_an_atomic = False  # Under -G they are not inlined, and their addresses are out of sight.
    for effect in reversed(effects):
        operands = effect.instruction.operands
        addresses = {constants.resolve(item) for item in operands if isinstance(item, Address)}
        if effect.name in ("bar", "barrier"):
            atomics_ahead.clear()
            calls_an_atomic = False
        elif effect.name == "call":
            names = (item.text for item in operands if isinstance(item, Name))
            calls_an_atomic |= any(map(_ATOMIC_FUNCTION.search, names))
        elif effect.name in ("atom", "red"):
            atomics_ahead |= addresses
        elif effect.name == "ld" and effect.transfer:
            decides = not deciding.isdisjoint(effect.writes)
            peeks = calls_an_atomic or addresses & atomics_ahead
            if (decides and (peeks or "volatile" in effect.modifiers)) or (
                atomics_ahead and not guessing.isdisjoint(effect.writes)
            ):
                effect.transfer.site.traits.add("kStrong")
