"""Looking at the machine's processes.

psutil is imported on first use, since a build with nothing to do has no use for it.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress


def pids() -> set[int]:
    """Without psutil: every command's end needs this, also in a build with nothing to do."""
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def entries(marks: Collection[str]) -> Iterator[tuple[int, int, bool]]:
    """Each process's pid, its parent's, and whether it has a variable that is named in `marks`."""
    import psutil

    for pid in pids():
        try:
            found = psutil.Process(pid)
            parent = found.ppid()
        except (psutil.Error, OSError):  # It has gone, or is hidden from this user.
            continue
        is_marked = False
        with suppress(psutil.Error, OSError):  # A zombie, or another user's.
            is_marked = bool(marks) and not found.environ().keys().isdisjoint(marks)
        yield pid, parent, is_marked


def is_alive(pid: int) -> bool:
    import psutil

    try:
        found = psutil.Process(pid)
        # It shows as a zombie once its first thread has gone, while others still hold its files.
        has_ended = found.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
        return not has_ended or found.num_threads() > 1
    except psutil.Error:
        return False


def name(pid: int) -> str | None:
    """None for one that cannot be seen, such as one outside this container."""
    import psutil

    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return None


def start_time(pid: int) -> float:
    """Seconds from the boot to its start, which tell apart two processes that had the same pid."""
    import psutil

    return round(psutil.Process(pid).create_time() - psutil.boot_time(), 2)
