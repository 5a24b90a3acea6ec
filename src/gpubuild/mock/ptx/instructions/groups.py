"""What libraries use to organize groups of threads."""

from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.instructions import sync
from gpubuild.mock.ptx.scalars import PRED, U32, Scalar
from gpubuild.mock.ptx.syntax import Declaration, Name
from gpubuild.mock.ptx.table import Use, handles, two_results

RESERVED_SHARED = Name("%reserved_smem_offset_1")
_RESERVED_BYTES = 1024


def reserved_shared_address(frame: Frame, scalar: Scalar) -> str:
    """Tiles of several warps keep their barriers there. It counts against no limit of a launch."""
    program, name = frame.program, RESERVED_SHARED.text
    program.module.variables[name] = Declaration(name, "shared", "b8", 16, _RESERVED_BYTES)
    counted = program.static_shared_bytes
    address = frame.read(RESERVED_SHARED, scalar)
    program.static_shared_bytes = counted
    return address


@handles("elect sync")
def elect(use: Use) -> str:
    frame, (destination, members) = use.frame, use.expect(2)
    leader, is_leader = two_results(destination)
    return (
        sync.ask(frame, "vote", "Vote::ballot", "true", frame.read(members, U32))
        + f"const u32 lane = __builtin_ctz({sync.VALUE}); "
        + frame.write(leader, U32, "lane")
        + frame.write(is_leader, PRED, "lane == t.lane")
    )
