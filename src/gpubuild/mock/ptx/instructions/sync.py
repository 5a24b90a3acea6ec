"""Barriers and warp operations."""

from gpubuild.mock.ptx.scalars import PRED, U32
from gpubuild.mock.ptx.syntax import Operand
from gpubuild.mock.ptx.table import Use, handles, two_results


@handles("bar warp sync")
def sync_warp(use: Use) -> str:
    (members,) = use.expect(1)
    return _call(use, "sync_warp", use.frame.read(members, U32)) + ";"


@handles("bar|barrier cta? sync aligned?")
def sync_barrier(use: Use) -> str:
    return _wait_at_barrier(use, "sync_barrier", *_barrier(use, *use.expect(1, 2))) + ";"


@handles("bar|barrier cta? arrive aligned?")
def arrive_at_barrier(use: Use) -> str:
    return _call(use, "arrive_at_barrier", *_barrier(use, *use.expect(2))) + ";"


@handles(
    "bar|barrier cta? red tally=popc aligned? T=u32",
    "bar|barrier cta? red tally=and|or aligned? T=pred",
)
def tally_at_barrier(use: Use) -> str:
    destination, *barrier, value = use.expect(3, 4)
    tally = {"popc": "Tally::popc", "and": "Tally::all", "or": "Tally::any"}[use["tally"]]
    arguments = tally, *_barrier(use, *barrier), use.frame.read(value, PRED)
    call = _wait_at_barrier(use, "tally_at_barrier", *arguments)
    return use.frame.write(destination, use.type(), call)


@handles("shfl sync mode=up|down|bfly|idx T=b32")
def shuffle(use: Use) -> str:
    destination, *sources = use.expect(5)
    values = (use.frame.read(source, use.type()) for source in sources)
    site = use.frame.waiting_site()
    use.frame.note_transfer("shfl", site, [sources[0], two_results(destination)[0]])
    call = f"shuffle(t, {site}, Shuffle::{use['mode']}, {', '.join(values)})"
    return _outcome(use, destination, call)


@handles("vote sync mode=all|any|uni T=pred", "vote sync mode=ballot T=b32")
def vote(use: Use) -> str:
    destination, value, members = use.expect(3)
    arguments = f"Vote::{use['mode']}", use.frame.read(value, PRED), use.frame.read(members, U32)
    return use.frame.write(destination, use.type(), _call(use, "vote", *arguments))


@handles("match sync mode=any|all T=b32|b64")
def match(use: Use) -> str:
    destination, value, members = use.expect(3)
    sources = use.frame.read(value, use.type()), use.frame.read(members, U32)
    return _outcome(use, destination, _call(use, "match", f"Match::{use['mode']}", *sources))


@handles("redux sync plain=add|min|max T=u32|s32", "redux sync bitwise=and|or|xor T=b32")
def reduce(use: Use) -> str:
    destination, value, members = use.expect(3)
    operation = "Reduce::" + (use["plain"] or f"bit_{use['bitwise']}")
    sources = use.frame.read(value, use.type()), use.frame.read(members, U32)
    return use.frame.write(destination, use.type(), _call(use, "reduce", operation, *sources))


@handles("activemask T=b32")
def active_mask(use: Use) -> str:
    (destination,) = use.expect(1)
    return use.frame.write(destination, U32, _call(use, "active_mask"))


@handles("nanosleep T=u32", operand_count=1)
def sleep(use: Use) -> str:
    return _call(use, "yield") + ";"


def _call(use: Use, function: str, *arguments: str) -> str:
    return f"{function}({', '.join(['t', str(use.frame.waiting_site()), *arguments])})"


def _wait_at_barrier(use: Use, function: str, *arguments: str) -> str:
    site = use.frame.waiting_site()
    if use["opcode"] == "bar" or use["aligned"]:
        use.frame.program.note_aligned_barrier(site, use.frame.origin)
    return f"{function}(t, {site}, {', '.join(arguments)})"


def _barrier(use: Use, number: Operand, threads: Operand | None = None) -> tuple[str, str]:
    return use.frame.read(number, U32), use.frame.read(threads, U32) if threads else "kWholeBlock"


def _outcome(use: Use, destination: Operand, call: str) -> str:
    value, flag = two_results(destination)
    return (
        f"const Outcome outcome = {call}; "
        + use.frame.write(value, U32, "outcome.value")
        + use.frame.write(flag, PRED, "outcome.flag")
    )
