"""Writes routines as C++: registers become variables and branches become gotos.

A kernel that is split returns at each pause, and is called again to go on from there. See
native/kernel/lanes.h.
"""

from collections import defaultdict
from collections.abc import Iterator

from gpubuild.mock.ptx import cpp
from gpubuild.mock.ptx.ir.operations import Flushed, Hole, Operation, Pause
from gpubuild.mock.ptx.ir.routine import Routine
from gpubuild.mock.ptx.scalars import F32, PRED
from gpubuild.mock.ptx.symbols import Register


def declaration(routine: Routine) -> str:
    if routine.kept is None:
        return f"{_prototype(routine)};"
    registers = sorted(routine.kept, key=lambda register: -register.type.bits)
    fields = [f"{register.type.cpp} {register};" for register in registers]
    fields += (f"{local.declaration};" for local in routine.locals if local.lasts)
    return f"struct Kept {{ {' '.join(fields)} }};"


def definition(routine: Routine) -> Iterator[str]:
    body = _Body(routine)
    statements = list(body.statements())
    yield _prototype(routine) + " {"
    yield from _variables(routine)
    if routine.kept is not None:
        yield "switch (part) { default: __builtin_unreachable(); case 0: break;"
        yield from (f"case {part}: goto part{part};" for part in range(1, body.pauses + 1))
        yield "}"
    yield from _first_values(routine)
    yield from routine.prologue
    yield from statements
    yield "end: return; }" if routine.kept is None else "end: return kExited; }"


def _prototype(routine: Routine) -> str:
    function, parameters = routine.function, ["Thread& t"]
    if routine.kept is not None:
        return f"PTX_INLINE Pause {routine.name}(Thread& t, Kept& kept, u32 part)"
    if routine.is_independent:
        parameters += ("const Grid& grid", "const Runs runs")
    if not function.is_kernel:
        count = len(function.results + function.parameters)
        parameters += (f"u8* parameter{index}" for index in range(count))
    return f"void {routine.name}({', '.join(parameters)})"


def _variables(routine: Routine) -> Iterator[str]:
    if not routine.is_independent:
        yield "const Grid& grid = *t.grid; const Thread& runs = t;"
    if routine.frame_site is not None:
        size, alignment = routine.local_bytes, routine.local_alignment
        yield f"const LocalFrame frame(t, {routine.frame_site}, {size}, {alignment});"
    elif routine.local_bytes:
        yield "const KernelFrame frame{t};"
    kept = set(routine.kept or ())
    for register in routine.registers:
        if register in kept:
            yield f"auto& {register} = kept.{register};"
        else:
            yield f"{register.type.cpp} {register} = {_unset(register)};"
    for local in routine.locals:
        if not local.lasts:
            yield f"{local.declaration}; {local.start}"
        elif routine.kept is None:
            yield f"{local.declaration};"
        else:
            yield f"auto& {local.name} = kept.{local.name};"


def _first_values(routine: Routine) -> Iterator[str]:
    if routine.function.is_kernel and routine.local_bytes:
        yield f"frame.enter({routine.local_bytes});"
    yield from (f"{register} = {_unset(register)};" for register in routine.kept_unset)
    yield from (local.start for local in routine.locals if local.lasts)


def _unset(register: Register) -> str:
    """All ones, like fresh memory, so that a value that was never set shows."""
    if register.type.is_integer:
        return "-1"
    return "true" if register.type is PRED else '__builtin_nan("")'


class _Body:
    def __init__(self, routine: Routine) -> None:
        self._routine = routine
        self.pauses = 0

    def statements(self) -> Iterator[str]:
        operations = self._routine.operations
        labels: dict[int, list[str]] = defaultdict(list)
        for label, index in self._routine.labels.items():
            labels[index].append(f"{label}:;")
        for index, operation in enumerate(operations):
            yield from labels.get(index, ())
            yield " ".join([*operation.before, self._guarded(operation), *operation.after])
        yield from labels[len(operations)]

    def _guarded(self, operation: Operation) -> str:
        parts = (part if isinstance(part, str) else self._fill(part) for part in operation.code)
        code = f"{{ {''.join(parts)} }}"
        if operation.guard and (guard := operation.instruction.guard):
            return f"if ({'!' * guard.negated}{operation.guard}) {code}"
        return code

    def _fill(self, hole: Hole) -> str:
        match hole:
            case Flushed(register):
                value = cpp.reinterpret(register.cpp, register.type, F32)
                return value if register in self._routine.never_subnormal else f"ftz({value})"
            case Pause(why, site):
                if self._routine.kept is None:
                    return f"suspend(t, pause_for(Why::{why}, {site}));"
                self.pauses += 1
                return f"return pause_for(Why::{why}, {site}, {self.pauses}); part{self.pauses}:;"
