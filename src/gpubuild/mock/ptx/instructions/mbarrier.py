"""Barriers that live in shared memory, as `cuda::barrier` and `cuda::pipeline` use them."""

from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.instructions import steps
from gpubuild.mock.ptx.scalars import PRED, SCALARS, U32
from gpubuild.mock.ptx.syntax import Integer
from gpubuild.mock.ptx.table import Use, handles, row

B64 = SCALARS["b64"]
# With no clusters, a cluster is one block.
SHARED = "space=shared|shared::cta|shared::cluster"
_SCOPE = "scope=cta|cluster?"

row("mbarrier pending_count T=b64", "u32 T", "pending_arrivals({a})")
row("isspacep shared::cluster", "pred u64", "in_window(Space::kShared, {a})")


@handles(f"mbarrier init {SHARED}? T=b64")
def initialize(use: Use) -> str:
    frame, (address, count) = use.frame, use.expect(2)
    state = f"new_mbarrier(t, {frame.site()}, {frame.read(count, U32)})"
    return steps.store(frame, "st.shared", B64, steps.shared_address(use, address), [state])


@handles(f"mbarrier inval {SHARED}? T=b64")
def invalidate(use: Use) -> str:
    address = steps.shared_address(use, *use.expect(1))
    return steps.store(use.frame, "st.relaxed.cta.shared", B64, address, ["kInvalidMbarrier"])


@handles(
    "mbarrier action=arrive|arrive_drop form=noComplete|expect_tx? order=release|relaxed? "
    f"{_SCOPE} {SHARED}? T=b64"
)
def arrive(use: Use) -> str:
    frame = use.frame
    token, address, *rest = use.expect(3) if use["form"] else use.expect(2, 3)
    number = frame.read(rest[0], U32) if rest else "1"
    arrivals, size = ("1", number) if use["form"] == "expect_tx" else (number, "0")
    drops = arrivals if use["action"] == "arrive_drop" else "0"
    place, order = steps.shared_address(use, address), use["order"] or "release"
    return change(frame, place, order, arrivals, drops, size) + frame.write(token, B64, "state")


@handles(f"mbarrier action=expect_tx|complete_tx relaxed? {_SCOPE} {SHARED}? T=b64")
def count_bytes(use: Use) -> str:
    frame, (address, count) = use.frame, use.expect(2)
    size = ("" if use["action"] == "expect_tx" else "-") + frame.read(count, U32)
    return change(frame, steps.shared_address(use, address), "relaxed", size=size)


@handles(
    f"mbarrier action=test_wait|try_wait parity? order=acquire|relaxed? {_SCOPE} {SHARED}? T=b64"
)
def test(use: Use) -> str:
    frame = use.frame
    result, address, phase, *_time_limit = use.expect(3, 3 + (use["action"] == "try_wait"))
    site, form = frame.site(), f"ld.{use['order'] or 'acquire'}.cta.shared"
    if use["parity"]:
        awaited = f"{frame.read(phase, U32)} % 2"
    else:
        awaited = f"mbarrier_parity(t, {site}, {frame.read(phase, B64)})"
    return " ".join(
        [
            "u64 state;",
            steps.load(frame, form, B64, steps.shared_address(use, address), ["state"]),
            f"const pred over = mbarrier_parity(t, {site}, state) != {awaited};",
            f"if (!over) {steps.run(frame, 'nanosleep.u32', Integer(0))}",
            frame.write(result, PRED, "over"),
        ]
    )


def change(
    frame: Frame, address: str, order: str, arrivals: str = "0", drops: str = "0", size: str = "0"
) -> str:
    """C++ that updates a barrier, and leaves what it held before in `state`."""
    changed = f"changed_mbarrier(t, {frame.site()}, state, {{{arrivals}, {drops}, s32({size})}})"
    read = steps.load(frame, "ld.relaxed.cta.shared", B64, address, ["state"])
    form = f"atom.{order}.cta.shared.cas"
    swap = steps.atomic(frame, form, B64, address, ["state", changed], "found")
    return f"u64 state, found; do {{ {read} {swap} }} while (found != state); "
