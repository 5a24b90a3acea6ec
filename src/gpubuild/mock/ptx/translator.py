"""Translates a parsed kernel to C++: registers become variables and branches become gotos."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpubuild.mock.ptx import cpp, instructions  # noqa: F401 - importing them fills the table
from gpubuild.mock.ptx.checks import checks_before
from gpubuild.mock.ptx.errors import Unsupported
from gpubuild.mock.ptx.flow import Effect, mark_flag_reads, never_subnormal
from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.graph import Graph
from gpubuild.mock.ptx.program import Program
from gpubuild.mock.ptx.scalars import PRED
from gpubuild.mock.ptx.speculation import without_unused_elements
from gpubuild.mock.ptx.symbols import align
from gpubuild.mock.ptx.syntax import Block, Declaration, Function, Instruction, Label, Module
from gpubuild.mock.ptx.table import translate_instruction
from gpubuild.mock.ptx.taint import FORGET

_KNOWN_DIRECTIVES = {"maxntid", "reqntid", "minnctapersm", "maxnreg", "maxclusterrank", "noreturn"}
_BASE_STACK_BYTES = 128 << 10
# How deep calls go is not known, so a kernel that makes any gets this much more.
_RECURSION_STACK_BYTES = 256 << 10
_RECURSION_LOCAL_BYTES = 64 << 10
_MOST_ACCESSES_TO_INLINE = 40
_FLUSH = re.compile(r"\bftz\((r\d+)\)")
_NOT_INSTRUCTIONS = (".callprototype", ".calltargets")

_Line = tuple[str, Effect | None]
"""The C++ of an instruction with its effect, or of a label."""


@dataclass(frozen=True)
class _Translated:
    prototype: str
    body: list[str]
    stack_bytes: int
    local_bytes: int


def translate(module: Module, kernel_name: str) -> str:
    """The source of the kernel's library. What the mock cannot run stops it only when reached."""
    kernel = module.functions.get(kernel_name)
    if kernel is None or not kernel.is_kernel or kernel.body is None:
        raise Unsupported(f"the extension's PTX has no kernel {kernel_name}")
    if unknown := sorted(kernel.directives.keys() - _KNOWN_DIRECTIVES):
        raise Unsupported(f"the kernel is declared with .{unknown[0]}")

    program = Program(module)
    functions = [_function(program, kernel, "kernel")]
    for callee in program.callees:  # It grows as they are translated.
        functions.append(_function(program, callee, program.callee(callee)))
    accesses = sum(site.access[:1] not in ((), ("Space::kShared",)) for site in program.sites)
    return "\n".join(
        [
            *(["#define PTX_ACCESS PTX_OUTLINE"] if accesses > _MOST_ACCESSES_TO_INLINE else []),
            '#include "kernel.h"',
            "namespace ptx { namespace {",
            *(f"{function.prototype};" for function in functions),
            *(
                line
                for function in functions
                for line in (function.prototype + " {", *function.body, "}")
            ),
            *program.tables(),
            _describe_program(program, functions),
            "}}",
            _export(program, kernel),
            "",
        ]
    )


def _function(program: Program, function: Function, name: str) -> _Translated:
    assert function.body is not None
    frame = Frame(program, function)
    lines = list(_block(frame, function.body))
    mark_flag_reads(frame.effects, frame.constants)
    code = _without_needless_flushes(frame, _with_checks(frame, lines))
    parameters = ["Thread& t"]
    prologue = [
        "const Grid& grid = *t.grid;",
        "u8* const parameters = grid.parameters;",
        "bool carry = false;",
    ]
    if not function.is_kernel:
        count = len(function.results + function.parameters)
        parameters += (f"u8* parameter{index}" for index in range(count))
    if frame.local_bytes or not function.is_kernel:
        size, alignment = frame.local_bytes, frame.local_alignment
        site = program.site(frame.origin)
        prologue.append(f"const LocalFrame frame(t, {site}, {size}, {alignment});")
    return _Translated(
        f"void {name}({', '.join(parameters)})",
        prologue + frame.storage + code,
        frame.stack_bytes,
        frame.local_bytes + frame.local_alignment,
    )


def _block(frame: Frame, block: Block) -> Iterator[_Line]:
    with frame.scope(block):
        for statement in block.statements:
            if isinstance(statement, Instruction):
                if not statement.opcode.startswith(_NOT_INSTRUCTIONS):
                    for piece in without_unused_elements(frame, statement):
                        yield _instruction(frame, piece), frame.effects[-1]
            elif isinstance(statement, Declaration):
                frame.declare(statement)
            elif isinstance(statement, Label):
                yield f"{frame.place_label(statement)}:;", None
            elif isinstance(statement, Block):
                yield from _block(frame, statement)


def _with_checks(frame: Frame, lines: list[_Line]) -> Iterator[str]:
    program, steps = frame.program, frame.program.steps
    graph = Graph(frame.effects, frame.labels_passed)
    checks = checks_before(frame, graph)
    steps.start_function(graph)
    indices = itertools.count()
    for code, effect in lines:
        if effect is None:
            yield steps.end_run() + code
            continue
        branches = effect.name in ("bra", "brx")
        if branches and any(map(steps.may_be_tainted, [effect.guard, *effect.reads])):
            effect.branch_site = program.site(effect.instruction.origin)
        index = next(indices)
        code = steps.add(index, effect) + checks.get(index, "") + code
        if effect.name == "call" or (effect.name == "ret" and not frame.function.is_kernel):
            yield FORGET + code
        else:
            yield steps.end_run() + code if branches else code
    steps.end_run()


def _without_needless_flushes(frame: Frame, code: Iterator[str]) -> list[str]:
    """With --use_fast_math they are much of what there is to compile and to run."""
    normal = never_subnormal(frame.effects)
    return [_FLUSH.sub(lambda use: use[1] if use[1] in normal else use[0], line) for line in code]


def _instruction(frame: Frame, instruction: Instruction) -> str:
    frame.origin = instruction.origin
    frame.effects.append(effect := Effect(instruction))
    guard = ""
    try:
        if instruction.guard:
            guard = f"if ({frame.read(instruction.guard, PRED)}) "
            effect.guard = effect.reads.pop() if effect.reads else None
        code = translate_instruction(frame, instruction)
    except Unsupported as detail:
        effect.transfer = None
        reason = f"the PTX instruction `{instruction.opcode}`"
        if detail.args:
            reason += f" ({detail})"
        code = f'stop(t, {frame.site()}, MOCK_UNSUPPORTED, "%s", {cpp.string(reason)});'
    return f"{guard}{{ {code} }}"


def _describe_program(program: Program, functions: list[_Translated]) -> str:
    stack_bytes = _BASE_STACK_BYTES + sum(function.stack_bytes for function in functions)
    local_bytes = sum(function.local_bytes for function in functions)
    if program.callees:
        stack_bytes += _RECURSION_STACK_BYTES
        local_bytes += _RECURSION_LOCAL_BYTES
    run = "kernel(t);" if program.threads_interact else "run_each_thread<kernel>(t);"
    return (
        f"void entry(Thread& t) {{ {run} }}\n"
        f"constexpr Program program{{entry, {str(program.threads_interact).lower()}, "
        f"{align(stack_bytes, 64)}, {local_bytes}, sites, parameters, shared, variables, "
        f"steps, {program.steps.register_count}}};"
    )


def _export(program: Program, kernel: Function) -> str:
    max_threads = math.prod(kernel.directives.get("maxntid", (0,)))
    required = kernel.directives.get("reqntid")
    x, y, z = (*required, 1, 1)[:3] if required else (0, 0, 0)
    return (
        'extern "C" const MockKernel gpubuild_kernel = {\n'
        f"  {program.static_shared_bytes}, {max_threads}, {{{x}, {y}, {z}}},\n"
        "  [](const MockLaunch* launch, MockStop* stop) {\n"
        "    return ptx::run(ptx::program, launch, stop);\n"
        "  }};"
    )
