"""The cache that worktrees share: folders that are made once and kept, and a store with a cap."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpubuild.base import console, locks
from gpubuild.base.files import remove

_COMPLETE_MARKER = ".complete"
_LOCK = ".used"  # Its content is the entry's size, and its time is that of the last use.


def digest(*parts: object) -> str:
    """A short, stable name for anything that JSON can hold. Paths count as their text."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def cached_folder(cache_dir: Path, kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Return `cache_dir/kind/key`, first calling `fill` on it unless an earlier call finished.

    The folder is filled in place, because venvs and linked libraries record their own path.
    """
    folder = cache_dir / kind / key
    marker = folder / _COMPLETE_MARKER
    if marker.exists():
        return folder
    with locks.locked(folder.with_name(f"{key}.lock"), f"another run that is making {folder}"):
        if not marker.exists():
            remove(folder)
            folder.mkdir()
            fill(folder)
            marker.touch()
    return folder


def is_cached(cache_dir: Path, kind: str, key: str) -> bool:
    """Whether `cached_folder` would have nothing to do."""
    return (cache_dir / kind / key / _COMPLETE_MARKER).exists()


class Store:
    """Built modules, headers and package sets, of which the least recently used are evicted.

    An entry is a folder that appears whole, by a rename, and never changes. Readers hold a shared
    lock on it, and only an entry that nobody holds is evicted.
    """

    def __init__(self, cache_dir: Path, max_bytes: int) -> None:
        self._folder = cache_dir / "store-1"
        self._max_bytes = max_bytes

    def keys(self, prefix: str) -> list[str]:
        """The keys that start with `prefix`, the most recently used first."""
        return [lock.parent.name for _, lock in sorted(self._locks(prefix), reverse=True)]

    @contextmanager
    def reading(self, key: str) -> Iterator[Path | None]:
        """The entry's folder, which stays until the block ends, or None."""
        lock = self._folder / key / _LOCK
        if not self._max_bytes:
            yield None
            return
        with _holding(lock, shared=True) as held:
            if held:
                with suppress(OSError):
                    os.utime(lock)
            yield lock.parent if held else None

    def add(self, key: str, fill: Callable[[Path], None]) -> None:
        """Make an entry, unless it exists. A cache that cannot be written fails nothing."""
        if not self._max_bytes or (self._folder / key / _LOCK).exists():
            return
        try:
            with self._draft() as draft:
                fill(draft)
                size = sum(file.lstat().st_size for file in draft.rglob("*"))
                if size > self._max_bytes:
                    return
                (draft / _LOCK).write_text(str(size))
                draft.chmod(self._folder.stat().st_mode)
                self._clear_remains(key)
                with suppress(OSError):  # Another run has just added the same.
                    draft.rename(self._folder / key)
        except OSError as error:
            console.warn(f"cannot write to the cache in {self._folder}: {error.strerror or error}")
        self._trim()

    def discard(self, key: str) -> bool:
        """Remove an entry, unless it is in use."""
        with _holding(self._folder / key / _LOCK, shared=False) as held:
            if held:
                doomed = self._folder / f".gone-{key}-{os.getpid()}"
                with suppress(OSError):
                    (self._folder / key).rename(doomed)
        if held:
            shutil.rmtree(doomed, ignore_errors=True)
        return held

    def _clear_remains(self, key: str) -> None:
        """A purge of old files may take an entry's lock, and leave a folder that blocks its key."""
        with suppress(OSError):
            if _LOCK not in os.listdir(self._folder / key):
                (self._folder / key).rename(self._folder / f".gone-{key}-{os.getpid()}")

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        self._folder.mkdir(parents=True, exist_ok=True)
        writers = self._folder / ".writers"
        writers.touch()
        with _holding(writers, shared=True):
            draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=self._folder))
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _trim(self) -> None:
        with _holding(self._folder / ".writers", shared=False) as alone:
            if alone:  # So these were left by runs that were killed.
                for left in [*self._folder.glob(".draft-*"), *self._folder.glob(".gone-*")]:
                    shutil.rmtree(left, ignore_errors=True)
        sizes = {lock.parent.name: _size(lock) for _, lock in sorted(self._locks(""))}
        total = sum(sizes.values())
        for key, size in sizes.items():
            if total > self._max_bytes and self.discard(key):
                total -= size

    def _locks(self, prefix: str) -> Iterator[tuple[int, Path]]:
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if name.startswith(prefix) and not name.startswith("."):
                    lock = self._folder / name / _LOCK
                    with suppress(OSError):
                        yield lock.stat().st_mtime_ns, lock


@contextmanager
def _holding(lock: Path, *, shared: bool) -> Iterator[bool]:
    """Whether the lock was taken. Only a shared one is waited for."""
    descriptor = None
    try:
        # NFS gives an exclusive lock only on a file that is open for writing.
        descriptor = os.open(lock, os.O_RDONLY if shared else os.O_RDWR)
        if shared:
            locks.lock(descriptor, shared=True)
        held = (shared or locks.try_lock(descriptor)) and locks.is_at(descriptor, lock)
    except OSError:
        held = False
    try:
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _size(lock: Path) -> int:
    try:
        return int(lock.read_text())
    except (OSError, ValueError):
        return 0
