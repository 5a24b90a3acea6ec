"""Locks, atomic files, and folders that are made once and shared between worktrees."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpubuild.base import bounded, console
from gpubuild.base.errors import GpubuildError

_COMPLETE_MARKER = ".complete"


def digest(*parts: object) -> str:
    """A short, stable name for anything that JSON can hold. Paths count as their text."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


@contextmanager
def locked(lock_file: Path, holder: str) -> Iterator[None]:
    """Hold an OS lock, which ends with its owner and so cannot go stale."""
    # Not filelock, whose import alone is a sixth of a build with nothing to do. Windows has no
    # fcntl, and must get as far as a clear error.
    import fcntl

    while True:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        with lock_file.open("a") as lock:
            if not try_lock(lock.fileno()):
                console.say("wait", f"for {holder}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            # The last holder may have removed the file, as `clean` does.
            if lock_file.exists() and os.path.samestat(os.fstat(lock.fileno()), lock_file.stat()):
                yield
                return


def try_lock(descriptor: int) -> bool:
    """Take the OS lock on an open file, unless another holds it."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def cached_folder(cache_dir: Path, kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Return `cache_dir/kind/key`, first calling `fill` on it unless an earlier call finished.

    The folder is filled in place, because venvs and linked libraries record their own path.
    """
    folder = cache_dir / kind / key
    marker = folder / _COMPLETE_MARKER
    if marker.exists():
        return folder
    with locked(folder.with_name(f"{key}.lock"), f"another run that is making {folder}"):
        if not marker.exists():
            remove(folder)
            folder.mkdir()
            fill(folder)
            marker.touch()
    return folder


def is_cached(cache_dir: Path, kind: str, key: str) -> bool:
    """Whether `cached_folder` would have nothing to do."""
    return (cache_dir / kind / key / _COMPLETE_MARKER).exists()


def remove(path: Path) -> None:
    """Remove a file, link or folder if it is there. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_state(path: Path, version: int, state: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **state}, default=str))


def load_state(path: Path, version: int) -> dict[str, Any] | None:
    """Read what `save_state` wrote. State can be made again, so anything unusable is None."""
    try:
        state = bounded.read_json(path, "the state file")
    except GpubuildError:
        return None
    if not isinstance(state, dict) or state.pop("format", None) != version:
        return None
    return state
