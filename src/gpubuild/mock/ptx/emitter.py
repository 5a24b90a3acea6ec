"""Writes routines as C++: registers become variables and branches become gotos."""

from collections import defaultdict
from collections.abc import Iterator

from gpubuild.mock.ptx import cpp
from gpubuild.mock.ptx.ir.operations import Hole, Operation
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.scalars import F32, PRED
from gpubuild.mock.ptx.symbols import Register


def prototype(routine: Routine) -> str:
    function, parameters = routine.function, ["Thread& t"]
    if not function.is_kernel:
        count = len(function.results + function.parameters)
        parameters += (f"u8* parameter{index}" for index in range(count))
    return f"void {routine.name}({', '.join(parameters)})"


def definition(routine: Routine) -> Iterator[str]:
    yield prototype(routine) + " {"
    yield "const Grid& grid = *t.grid;"
    yield "u8* const parameters = grid.parameters;"
    yield "bool carry = false;"
    if routine.frame_site is not None:
        size, alignment = routine.local_bytes, routine.local_alignment
        yield f"const LocalFrame frame(t, {routine.frame_site}, {size}, {alignment});"
    yield from (f"{item.type.cpp} {item} = {_unset(item)};" for item in routine.registers)
    yield from (f"{local.declaration}; {local.start}" for local in routine.locals)
    yield from routine.prologue
    yield from _statements(routine)
    yield "}"


def _unset(register: Register) -> str:
    """All ones, like fresh memory, so that a value that was never set shows."""
    if register.type.is_integer:
        return "-1"
    return "true" if register.type is PRED else '__builtin_nan("")'


def _statements(routine: Routine) -> Iterator[str]:
    labels: dict[int, list[str]] = defaultdict(list)
    for label, index in routine.labels.items():
        labels[index].append(f"{label}:;")
    for index, operation in enumerate(routine.operations):
        yield from labels.get(index, ())
        yield " ".join([*operation.before, _guarded(routine, operation), *operation.after])
    yield from labels[len(routine.operations)]


def _guarded(routine: Routine, operation: Operation) -> str:
    parts = (part if isinstance(part, str) else _fill(routine, part) for part in operation.code)
    code = f"{{ {''.join(parts)} }}"
    if operation.guard and (guard := operation.instruction.guard):
        return f"if ({'!' * guard.negated}{operation.guard}) {code}"
    return code


def _fill(routine: Routine, hole: Hole) -> str:
    value = cpp.reinterpret(hole.register.cpp, hole.register.type, F32)
    return value if hole.register in routine.never_subnormal else f"ftz({value})"
