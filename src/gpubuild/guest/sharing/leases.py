"""Keeps the runs on one machine, of any user, from piling onto one GPU.

A claim, a seat or a reservation, is an OS lock on a numbered file, and so ends with its holder.
Claims are counted and made only under a lock on the folder itself.
"""

import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from gpubuild.base import console, locks
from gpubuild.base.errors import GpubuildError

# Not under TMPDIR, which differs between users and between jobs.
MACHINE_FOLDER = Path("/tmp/gpubuild-gpu-leases")
POLL_SECONDS = 0.2
# The folder is held for a moment, unless its holder was suspended.
FOLDER_TIMEOUT_SECONDS = 10.0

_SEAT, _RESERVATION = "seat", "reservation"
_Choice = TypeVar("_Choice")


class Leases:
    """One holder's claims. To it, every other Leases object is another run."""

    def __init__(self, folder: Path, *, wait: bool) -> None:
        self.path = folder
        self._wait = wait
        self._usable = True
        self._folder: int | None = None  # Open only while it is locked.
        self._held: dict[str, int] = {}
        self._own_seats: Counter[str] = Counter()

    def __enter__(self) -> "Leases":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def take_seat(self, rooms: Mapping[str, int]) -> str:
        """Seat one worker on the least busy GPU, given how many each has room for."""
        uuids = [uuid for uuid, room in rooms.items() if room > 0]
        if not uuids:
            raise GpubuildError("no GPU has room for a test worker", fix="lower test.gpu-memory")

        def attempt() -> str | None:
            seats = self._claims_of_others(_SEAT, uuids) + self._own_seats
            reserved = self._claims_of_others(_RESERVATION, uuids)
            best = min(uuids, key=lambda at: (reserved[at], seats[at] >= rooms[at], seats[at]))
            if reserved[best] and self._wait:
                return None
            self._claim(_SEAT, best)
            self._own_seats[best] += 1
            return best

        return self._until_chosen(attempt, "for a GPU: other runs have reserved them all")

    def reserve(self, uuids: Sequence[str], count: int) -> list[str]:
        """Take `count` GPUs for this holder alone, in place of all that it held.

        Nobody waits while holding a seat or a part of a reservation, so nobody waits in a circle.
        """
        uuids = list(dict.fromkeys(uuids))
        if not 0 <= count <= len(uuids):
            raise GpubuildError(
                f"cannot reserve {count} GPUs: this run has {len(uuids)}",
                fix="ask for fewer, or make more of them visible",
            )

        def attempt() -> list[str] | None:
            self.close()
            seats = self._claims_of_others(_SEAT, uuids)
            reserved = self._claims_of_others(_RESERVATION, uuids)
            best = sorted(uuids, key=lambda at: (reserved[at], seats[at]))[:count]
            if self._wait and any(reserved[uuid] for uuid in best):
                return None
            for uuid in best:  # Even if it is still busy, so that no new worker sits down.
                self._claim(_RESERVATION, uuid)
            if self._wait and any(seats[uuid] for uuid in best):
                return None
            return sorted(best, key=uuids.index)

        return self._until_chosen(attempt, f"for other runs to leave {count} of the GPUs")

    def close(self) -> None:
        self._own_seats.clear()
        while self._held:
            _release(self._held.popitem()[1])

    def _until_chosen(self, attempt: Callable[[], _Choice | None], reason: str) -> _Choice:
        said = False
        while (choice := self._exclusively(attempt)) is None:
            if not said:
                console.say("wait", reason)
                said = True
            time.sleep(POLL_SECONDS)
        return choice

    def _exclusively(self, attempt: Callable[[], _Choice]) -> _Choice:
        if self._usable:
            try:
                self._folder = _lock_folder(self.path)
                return attempt()
            except OSError as error:
                self._usable = False
                console.warn(
                    f"cannot use {self.path} ({error.strerror or error}), "
                    "so this run picks its GPUs without regard to other runs"
                )
            finally:
                if self._folder is not None:
                    _release(self._folder)
                    self._folder = None
        return attempt()

    def _claims_of_others(self, kind: str, uuids: Sequence[str]) -> Counter[str]:
        claims: Counter[str] = Counter()
        if self._folder is None:
            return claims
        stems = {_stem(kind, uuid): uuid for uuid in uuids}
        for name in os.listdir(self._folder):
            uuid = stems.get(name.rpartition(".")[0])
            if uuid is not None and name not in self._held:
                if (file := _lock_file(self._folder, name)) is None:
                    claims[uuid] += 1
                else:
                    _release(file)
        return claims

    def _claim(self, kind: str, uuid: str) -> None:
        if self._folder is None:
            return
        for number in itertools.count():
            name = f"{_stem(kind, uuid)}.{number}"
            if (file := _lock_file(self._folder, name)) is not None:
                self._held[name] = file
                return


def _stem(kind: str, uuid: str) -> str:
    return f"{kind}.{quote(uuid, safe='')}"


def _lock_folder(path: Path) -> int:
    is_new = False
    with suppress(FileExistsError):
        path.mkdir(parents=True)
        is_new = True
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if is_new:
            os.fchmod(folder, 0o1777)
        deadline = time.monotonic() + FOLDER_TIMEOUT_SECONDS
        while not locks.try_lock(folder):
            if time.monotonic() > deadline:
                raise TimeoutError("another process keeps it locked")
            time.sleep(0.005)
    except BaseException:
        os.close(folder)
        raise
    return folder


def _lock_file(folder: int, name: str) -> int | None:
    """The locked file, or None if it is held. Reading is enough to lock another user's."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        # With O_CREAT, fs.protected_regular refuses another user's file in a sticky folder.
        file = os.open(name, flags, dir_fd=folder)
    except FileNotFoundError:
        file = os.open(name, flags | os.O_CREAT | os.O_EXCL, 0o444, dir_fd=folder)
        os.fchmod(file, 0o444)  # Whatever the umask.
    locked = False
    try:
        locked = locks.try_lock(file)
    finally:
        if not locked:
            os.close(file)
    return file if locked else None


def _release(descriptor: int) -> None:
    locks.unlock(descriptor)
    os.close(descriptor)
