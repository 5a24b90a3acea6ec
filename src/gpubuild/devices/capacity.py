"""How many test workers fit in the memory that each GPU has free."""

from collections.abc import Sequence

from gpubuild import console
from gpubuild.devices.inventory import Gpu
from gpubuild.errors import GpubuildError

NO_LIMIT = 1_000_000
ROOM_IF_UNKNOWN = 2

_USERS_SHOWN = 5


def room_for_workers(gpus: Sequence[Gpu], bytes_each: int) -> list[int]:
    """One number for each GPU. Warns of those that are too full, and fails if all are."""
    if not bytes_each:
        return [NO_LIMIT] * len(gpus)
    rooms = [
        ROOM_IF_UNKNOWN if gpu.free_bytes is None else gpu.free_bytes // bytes_each for gpu in gpus
    ]
    full = [gpu for gpu, room in zip(gpus, rooms, strict=True) if not room]
    if full and not any(rooms):
        raise GpubuildError(
            "no GPU has enough free memory for a test worker",
            details=[(_label(gpu), _shortage(gpu, bytes_each)) for gpu in full],
            fix="free some memory, or lower test.gpu-memory (GPUBUILD_TEST_GPU_MEMORY), "
            "which is what one worker needs",
        )
    for gpu in full:
        console.warn(f"{_label(gpu)} is too full, and gets no worker: {_shortage(gpu, bytes_each)}")
    if unknown := [_label(gpu) for gpu in gpus if gpu.free_bytes is None]:
        console.say(
            "gpus",
            f"the free memory of {', '.join(unknown)} is unknown: "
            f"assuming room for {ROOM_IF_UNKNOWN} workers a GPU",
        )
    return rooms


def _label(gpu: Gpu) -> str:
    return f"{gpu.uuid if gpu.index is None else f'GPU {gpu.index}'} ({gpu.name})"


def _shortage(gpu: Gpu, bytes_each: int) -> str:
    text = f"{_size(gpu.free_bytes or 0)} free, {_size(bytes_each)} needed"
    users = sorted(gpu.users, key=lambda user: -(user.bytes or 0))
    holders = [
        f"{name} (pid {pid}{'' if held is None else f', {_size(held)}'})"
        for pid, name, held in users[:_USERS_SHOWN]
    ]
    if len(users) > _USERS_SHOWN:
        holders.append(f"and {len(users) - _USERS_SHOWN} more")
    return f"{text}; held by {', '.join(holders)}" if holders else text


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count // 2**20} MiB"
