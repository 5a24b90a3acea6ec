"""Gives each worker compiler caches and a port of its own. It works on Windows too."""

import importlib.util
import itertools
import os
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from gpubuild.base import console, locks
from gpubuild.guest.plugin.ports import claim_port

_INDUCTOR, _TRITON = "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
_CACHES = {_INDUCTOR: "inductor", _TRITON: "triton", "CUDA_CACHE_PATH": "cuda"}
_EXTENSIONS = {"TORCH_EXTENSIONS_DIR": "extensions"}


class Isolator:
    """`environ` is from before any conftest, since torch writes its own default into os.environ.

    `base` is a session's folder for caches. Plain pytest has none, and nothing that guards the
    folder of JIT extensions, so there each worker gets one of those too.
    """

    def __init__(self, environ: Mapping[str, str], base: Path | None) -> None:
        self._base = base and base.absolute()
        self._caches = _CACHES if base else _CACHES | _EXTENSIONS
        self._users_roots = _roots_set_in(environ)
        self._spare_roots: dict[str, Path] = {}
        self._held = ExitStack()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        # A replacement is started from the dead worker's spec, and so inherits all this.
        for spec in specs:
            if spec.popen and not spec.via:
                spec.env = self.variables_for_one_worker() | spec.env

    def pytest_unconfigure(self) -> None:
        self._held.close()
        self._spare_roots.clear()

    def variables_for_one_worker(self) -> dict[str, str]:
        """Folders and a port that nobody else gets before `pytest_unconfigure`."""
        port, claim = claim_port()
        self._held.enter_context(claim)
        folders = {variable: str(self._folder_for(variable)) for variable in self._caches}
        return folders | {"MASTER_PORT": str(port)}

    def _folder_for(self, variable: str) -> Path:
        if variable not in self._spare_roots:
            try:
                return _take_slot(self._root_of(variable), self._held)
            except OSError as error:
                console.warn(f"the workers' {variable} is a temporary folder, and cold: {error}")
                spare = tempfile.TemporaryDirectory(prefix="gpubuild-", ignore_cleanup_errors=True)
                self._spare_roots[variable] = Path(self._held.enter_context(spare))
        return Path(tempfile.mkdtemp(dir=self._spare_roots[variable]))

    def _root_of(self, variable: str) -> Path:
        if variable in self._users_roots:
            return self._users_roots[variable]
        return (self._base or _private_folder()) / self._caches[variable]


def _roots_set_in(environ: Mapping[str, str]) -> dict[str, Path]:
    roots = {
        variable: Path(environ[variable]).absolute()
        for variable in _CACHES | _EXTENSIONS
        if environ.get(variable)
    }
    if environ.get("TRITON_HOME"):
        roots.setdefault(_TRITON, Path(environ["TRITON_HOME"], ".triton", "cache").absolute())
    if _INDUCTOR in roots:  # Where inductor would have put it.
        roots.setdefault(_TRITON, roots[_INDUCTOR] / "triton")
    return roots


def _private_folder() -> Path:
    """Caches hold code that gets loaded, so no other user may be able to write there."""
    temporary = Path(tempfile.gettempdir())
    if not hasattr(os, "getuid"):  # Windows, where each user has a temporary folder.
        return temporary / "gpubuild-workers"
    folder = temporary / f"gpubuild-workers-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        raise PermissionError(f"{folder} is not a folder that only you can write to")
    return folder


def _take_slot(root: Path, held: ExitStack) -> Path:
    """The first numbered folder that nobody holds. Its lock is outside, as tests purge caches."""
    root.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        folder, lock = root / f"worker-{number}", root / f"worker-{number}.lock"
        is_another_users = any(
            path.exists() and not os.access(path, os.W_OK) for path in (folder, lock)
        )
        if not is_another_users and _try_lock(lock, held):
            break
    folder.mkdir(exist_ok=True)
    return folder


def _try_lock(path: Path, held: ExitStack) -> bool:
    if not importlib.util.find_spec("fcntl"):
        return _try_lock_as_database(path, held)
    with ExitStack() as attempt:
        if not attempt.enter_context(locks.unless_taken(path)):
            return False
        held.push(attempt.pop_all())
    return True


def _try_lock_as_database(path: Path, held: ExitStack) -> bool:
    """SQLite has an OS lock for every platform."""
    import sqlite3

    with ExitStack() as attempt:
        try:
            database = sqlite3.connect(path, timeout=0, isolation_level=None)
            attempt.enter_context(closing(database)).execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if "is locked" in str(error):
                return False
            raise OSError(f"cannot lock {path}: {error}") from error
        held.push(attempt.pop_all())
    return True
