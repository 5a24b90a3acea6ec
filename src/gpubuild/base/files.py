"""Listing source trees, and telling whether a file has changed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")
NATIVE_SUFFIXES = (
    *HEADER_SUFFIXES,
    *(".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip", ".S", ".s", ".ptx"),
    *(".rs", ".pyx", ".pxd", ".pxi", ".cmake"),
)

_SKIPPED_ANYWHERE = ("__pycache__", "node_modules")
_SKIPPED_AT_TOP = ("build", "dist")
_NOT_SOURCE_MARKERS = frozenset(
    ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", "meson-private")
)


def list_files(folder: Path) -> tuple[str, ...]:
    """Every file, tracked or not, outside hidden folders, envs and other tools' build folders."""
    return tuple(sorted(_walk(str(folder), "")))


def signature(path: str | Path) -> str | None:
    """None unless it is a file. No tool can set ctime back, so an equal one means equal content."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino} {status.st_ctime_ns}"


def file_digest(path: str | Path) -> str | None:
    if not os.path.isfile(path):
        return None
    hasher = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                hasher.update(block)
    except OSError:
        return None
    return hasher.hexdigest()[:20]


def _walk(folder: str, prefix: str) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError:
        return
    if prefix and any(entry.name in _NOT_SOURCE_MARKERS for entry in entries):
        return
    for entry in entries:
        name = entry.name
        if not entry.is_dir(follow_symlinks=False):
            if not name.startswith(".#"):  # An editor's lock.
                yield prefix + name
        elif not (
            (name.startswith(".") and name != ".cargo")
            or name.endswith(".egg-info")
            or name in _SKIPPED_ANYWHERE
            or prefix + name in _SKIPPED_AT_TOP
        ):
            yield from _walk(entry.path, f"{prefix}{name}/")
