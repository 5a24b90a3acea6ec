"""Asynchronous copies from global to shared memory.

A kernel keeps each thread's copies in an `AsyncCopies` until it waits for them, and their
destinations hold all ones meanwhile. A device function cannot reach that queue, so if one takes
part, every copy lands at once.
"""

from gpubuild.mock.ptx import cpp
from gpubuild.mock.ptx.errors import Unsupported
from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.instructions import mbarrier, steps
from gpubuild.mock.ptx.ir.routine import Local
from gpubuild.mock.ptx.scalars import PRED, SCALARS, U32
from gpubuild.mock.ptx.symbols import Register
from gpubuild.mock.ptx.syntax import Block, Instruction, Integer, Name, Operand, Statement
from gpubuild.mock.ptx.table import Use, handles

U8 = SCALARS["u8"]
_QUEUE = Local("copies", "AsyncCopies copies", "copies.clear();", 8 << 10)
_BULK_BYTES = 16


@handles("cp async cache=ca|cg space=shared|shared::cta global prefetch=L2::64B|L2::128B|L2::256B?")
def copy(use: Use) -> str:
    frame, (destination, source, size, *limit) = use.frame, use.expect(3, 4)
    if not isinstance(size, Integer) or size.value not in (4, 8, 16):
        raise Unsupported("a size other than 4, 8 or 16")
    words = [f"words[{index}]" for index in range(size.value // 4)]
    code = [
        f"const u32 to = {steps.address_in(frame, 'shared', destination)};",
        f"const u64 from = {steps.address_in(frame, 'global', source)};",
        f"u32 words[{len(words)}] = {{}};",
    ]
    read_all = steps.load(frame, "ld.global", U32, "from", words)
    if limit and limit[0] != size:
        code += [
            f"const u32 size = {_source_size(frame, limit[0], size.value)};",
            f"if (size == {size.value}) {{ {read_all} }}",
            f"else if (size) {{ {_read_part(frame, size.value)} }}",
        ]
    else:
        code.append(read_all)
    if not _has_queue(frame):
        return " ".join([*code, steps.store(frame, "st.shared", U32, "to", words)])
    return " ".join(
        [
            *code,
            _land(frame, "next_to_make_room()"),
            steps.store(frame, "st.shared", U32, "to", ["~0u"] * len(words)),
            *(f"copies.start(to + {4 * index}, {word});" for index, word in enumerate(words)),
        ]
    )


@handles("cp async commit_group", operand_count=0)
def commit(use: Use) -> str:
    return "copies.commit();" if _has_queue(use.frame) else ""


@handles("cp async wait_group")
def wait_for_groups(use: Use) -> str:
    (groups,) = use.expect(1)
    return _land(use.frame, f"next_beyond({use.frame.read(groups, U32)})")


@handles("cp async wait_all", operand_count=0)
def wait_for_all(use: Use) -> str:
    return commit(use) + _land(use.frame, "next_of_all()")


@handles("cp async mbarrier arrive noinc? space=shared|shared::cta? T=b64")
def arrive_after_copies(use: Use) -> str:
    address = steps.shared_address(use, *use.expect(1))
    arrival = mbarrier.change(use.frame, address, "release", "1" if use["noinc"] else "0")
    return _land(use.frame, "next_of_all()") + arrival


@handles("cp async bulk space=shared::cta|shared::cluster global mbarrier::complete_tx::bytes")
def copy_in_bulk(use: Use) -> str:
    """It lands at once. What is left to wait for is the barrier."""
    frame, (destination, source, size, barrier) = use.frame, use.expect(4)
    words = [f"words[{index}]" for index in range(_BULK_BYTES // 4)]
    to, at = (steps.address_in(frame, "shared", item) for item in (destination, barrier))
    origin = steps.address_in(frame, "global", source)
    reason = cpp.string(f"a bulk copy of %u bytes, which is not a multiple of {_BULK_BYTES}")
    return " ".join(
        [
            f"const u32 size = {frame.read(size, U32)};",
            f"if (size % {_BULK_BYTES}) stop(t, {frame.site()}, MOCK_MISALIGNED, {reason}, size);",
            f"for (u32 done = 0, words[{len(words)}]; done < size; done += {_BULK_BYTES}) {{",
            steps.load(frame, "ld.global", U32, f"{origin} + done", words),
            steps.store(frame, "st.shared", U32, f"{to} + done", words),
            "}",
            mbarrier.change(frame, at, "release", size="-size"),
        ]
    )


def _source_size(frame: Frame, limit: Operand, size: int) -> str:
    """The operand is a number of bytes, or a predicate that says to read none."""
    symbol = frame.symbol(limit.text) if isinstance(limit, Name) else None
    if isinstance(symbol, Register) and symbol.type is PRED:
        return f"{frame.read(limit, PRED)} ? 0 : {size}"
    return frame.read(limit, U32)


def _read_part(frame: Frame, size: int) -> str:
    site = frame.site()
    too_much = cpp.string(f"a {size}-byte asynchronous copy with a source size of %u")
    misaligned = cpp.string(f"{size}-byte asynchronous copy from global memory")
    byte = steps.load(frame, "ld.global", U8, "from + i", ["reinterpret_cast<u8*>(words)[i]"])
    return (
        f"if (size > {size}) stop(t, {site}, MOCK_TRAP, {too_much}, size); "
        f"if (from % {size}) fault(t, {site}, MOCK_MISALIGNED, {misaligned}); "
        f"for (u32 i = 0; i < size; ++i) {{ {byte} }}"
    )


def _land(frame: Frame, next_word: str) -> str:
    if not _has_queue(frame):
        return ""
    write = steps.store(frame, "st.shared", U32, "word->address", ["word->value"])
    return f"while (const auto* word = copies.{next_word}) {{ {write} }} "


def _has_queue(frame: Frame) -> bool:
    """Declares the queue at its first use."""
    if _QUEUE not in frame.routine.locals:
        functions = frame.program.module.functions.values()
        if any(_copies(function.body) for function in functions if not function.is_kernel):
            return False
        frame.routine.locals.append(_QUEUE)
    return True


def _copies(statement: Statement | None) -> bool:
    if isinstance(statement, Block):
        return any(map(_copies, statement.statements))
    return isinstance(statement, Instruction) and statement.opcode.startswith("cp.async")
