"""How many test workers fit on each GPU, by its free memory and its compute mode."""

from collections.abc import Sequence

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.machine.gpus.inventory import Gpu

NO_LIMIT = 1_000_000
ROOM_IF_UNKNOWN = 2

_USERS_SHOWN = 5


def room_for_workers(gpus: Sequence[Gpu], bytes_each: int) -> list[int]:
    """One number for each GPU. Warns of those that have no room, and fails if none has."""
    rooms = [_room(gpu, bytes_each) for gpu in gpus]
    left_out = [gpu for gpu, room in zip(gpus, rooms, strict=True) if not room]
    if left_out and not any(rooms):
        raise _no_room(left_out, bytes_each)
    for gpu in left_out:
        state = "closed" if is_closed(gpu) else "too full"
        console.warn(f"{_label(gpu)} is {state}, and gets no worker: {_why(gpu, bytes_each)}")
    open_gpus = [gpu for gpu in gpus if gpu not in left_out]
    if exclusive := [_label(gpu) for gpu in open_gpus if gpu.most_processes]:
        console.say(
            "gpus",
            f"the compute mode of {', '.join(exclusive)} is EXCLUSIVE_PROCESS: one worker a GPU",
        )
    guessed = (gpu for gpu in open_gpus if gpu.free_bytes is None and not gpu.most_processes)
    if bytes_each and (unknown := list(map(_label, guessed))):
        console.say(
            "gpus",
            f"the free memory of {', '.join(unknown)} is unknown: "
            f"assuming room for {ROOM_IF_UNKNOWN} workers a GPU",
        )
    return rooms


def is_closed(gpu: Gpu) -> bool:
    """Whether its compute mode keeps a new process out."""
    return gpu.most_processes is not None and len(gpu.users) >= gpu.most_processes


def _room(gpu: Gpu, bytes_each: int) -> int:
    if is_closed(gpu):
        return 0
    most = gpu.most_processes or NO_LIMIT
    if not bytes_each:
        return most
    return min(most, ROOM_IF_UNKNOWN if gpu.free_bytes is None else gpu.free_bytes // bytes_each)


def _no_room(gpus: Sequence[Gpu], bytes_each: int) -> GpubuildError:
    details = [(_label(gpu), _why(gpu, bytes_each)) for gpu in gpus]
    if all(map(is_closed, gpus)):
        return GpubuildError(
            "the GPU's compute mode keeps test workers out",
            details=details,
            fix="use another GPU, end the process that holds it, or have root run "
            "`nvidia-smi --compute-mode=DEFAULT`",
        )
    return GpubuildError(
        "no GPU has enough free memory for a test worker",
        details=details,
        fix="free some memory, or lower test.gpu-memory (GPUBUILD_TEST_GPU_MEMORY), "
        "which is what one worker needs",
    )


def _label(gpu: Gpu) -> str:
    return f"{gpu.uuid if gpu.index is None else f'GPU {gpu.index}'} ({gpu.name})"


def _why(gpu: Gpu, bytes_each: int) -> str:
    text = f"{_size(gpu.free_bytes or 0)} free, {_size(bytes_each)} needed"
    if is_closed(gpu):
        text = f"its compute mode is {'EXCLUSIVE_PROCESS' if gpu.most_processes else 'PROHIBITED'}"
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
