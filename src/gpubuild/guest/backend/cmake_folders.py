"""Keeping a CMake build folder of setup.py's own from carrying anything stale.

Such a folder outlives hosts and settings. CMake remembers in it the first torch and archs that it
was told of, and goes by file times.
"""

import atexit
import os
import re
import shlex
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.files import file_digest, remove, write_atomically
from gpubuild.guest.backend.observer import Observer
from gpubuild.guest.backend.protocol import PROGRESS_PREFIX, Observed
from gpubuild.guest.compiles.options import LAUNCHER

_CACHE = "CMakeCache.txt"
_MARK = "CMakeFiles/gpubuild-token"
_OTHER_MODES = ("-E", "-P", "-N", "--install", "--version", "--help", "--system-information")
_LAUNCHER_ENTRY = re.compile(rb"(?m)^(//.*\n)*CMAKE_\w+_LAUNCHER:\w+=%s\n" % LAUNCHER.encode())


class CMakeFolders:
    def __init__(self, objects: str, observed: Observed, observer: Observer) -> None:
        self._objects = Path(objects)
        # gpubuild deletes this whenever the folder that it keeps for CMake could not be trusted.
        self._token = self._objects / "cmake" / "gpubuild-token"
        self._seen = observed.cmake_folders
        self._observer = observer

    def prepare_for(self, command: Sequence[str], cwd: str) -> None:
        with self._observer.looking_away():
            folder = build_folder(command, cwd)
            if folder and str(folder) not in self._seen and self._objects not in folder.parents:
                self._seen.append(str(folder))
                atexit.register(self._leave, folder)
                self._clear_unless_trusted(folder, command, cwd)

    def _clear_unless_trusted(self, folder: Path, command: Sequence[str], cwd: str) -> None:
        if not self._token.exists():
            write_atomically(self._token, uuid.uuid4().hex)
        token, mark = self._token.read_text(), folder / _MARK
        configures = "--build" not in command
        # CMake would keep an option that is no longer given, or that was set by hand since.
        options = cache.digest(sorted(word.partition("=")[0] for word in command if "=" in word))
        marked = mark.read_text().split() if mark.is_file() else []
        untouched = marked[:1] == [token] and marked[2:] in ([], [file_digest(folder / _CACHE)])
        if untouched and (marked[1:2] == [options] or not configures):
            write_atomically(mark, " ".join(marked[:2]))
            return
        if (folder / _CACHE).exists():
            # Only what is surely CMake's goes, as the folder may hold the sources too.
            if _was_made_here(folder):  # A copy's rules would clean the original.
                _clean(command[0], folder, cwd)
            generated = [
                file.with_name("CMakeFiles") for file in folder.rglob("cmake_install.cmake")
            ]
            for path in [folder / _CACHE, folder / "CMakeFiles", *generated] if configures else ():
                remove(path)
        if configures:
            write_atomically(mark, f"{token} {options}")

    def _leave(self, folder: Path) -> None:
        with self._observer.looking_away(), suppress(FileNotFoundError):  # If CMake failed.
            self._token.touch()  # An edit that is dated before now counts as backdated.
            # A later build by hand would not find the launcher.
            entries = (folder / _CACHE).read_bytes()
            (folder / _CACHE).write_bytes(_LAUNCHER_ENTRY.sub(b"", entries))
            if len(marked := (folder / _MARK).read_text().split()) == 2:
                (folder / _MARK).write_text(f"{' '.join(marked)} {file_digest(folder / _CACHE)}")


def _clean(cmake: str, folder: Path, cwd: str) -> None:
    """A failure is told but is not fatal: the old rules may name a torch or a file that is gone."""
    if not any((folder / rules).exists() for rules in ("Makefile", "build.ninja")):
        return  # Its configuration never finished, so nothing was built.
    command = [cmake, "--build", str(folder), "--target", "clean"]
    if subprocess.run(command, cwd=cwd, capture_output=True, check=False).returncode:
        advice = "delete that folder, as files that its custom commands made may be stale"
        print(f"{PROGRESS_PREFIX}`{shlex.join(command)}` failed: {advice}", flush=True)


def _was_made_here(folder: Path) -> bool:
    found = re.search(rb"(?m)^CMAKE_CACHEFILE_DIR:\w+=(.*)", (folder / _CACHE).read_bytes())
    return found is not None and Path(os.fsdecode(found[1])).resolve() == folder


def build_folder(command: Sequence[str], cwd: str) -> Path | None:
    """The folder that a cmake command configures or builds, where the command tells."""
    if len(command) < 2 or os.path.basename(command[0]) not in ("cmake", "cmake3"):
        return None
    if command[1] in _OTHER_MODES or any(w == "-P" or w.startswith("--preset") for w in command):
        return None
    for word, following in pairwise([*command[1:], ""]):
        if word == "--build" or word.startswith("-B"):
            named = following if word in ("--build", "-B") else word.removeprefix("-B")
            return Path(os.path.realpath(os.path.join(cwd, named)))
    paths = (Path(cwd, word) for word in command[1:] if not word.startswith("-"))
    return next((path for path in paths if os.path.isfile(path / _CACHE)), Path(cwd)).resolve()
