"""The folders that a container shares with the machine."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine import process


def volume(source: Path, target: Path | None = None, *, read_only: bool = False) -> str:
    if ":" in str(source):
        raise GpubuildError(
            f"a container cannot mount {source}, which has a `:` in its path",
            fix="move it to a folder whose path has none",
        )
    return f"--volume={source}:{target or source}{':ro' * read_only}"


def source_folders(root: Path, project: Path, cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """The worktree, the project and what git needs for them, with none inside another."""
    folders = {root, project, project.resolve()}
    for folder in {root, project}:
        folders.update(_repository(folder, environ))
    # A folder above a mount is there already, and may be all of a home folder.
    if not any(folder.is_relative_to(cwd) for folder in folders):
        folders.add(cwd)
    return _outermost(folders)


def _outermost(folders: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for folder in sorted(folders):
        if not any(folder.is_relative_to(above) for above in kept):
            kept.append(folder)
    return kept


def _repository(folder: Path, environ: Mapping[str, str]) -> list[Path]:
    """A linked worktree and a submodule keep their history elsewhere."""
    if shutil.which("git", path=environ.get("PATH")) is None:
        return []
    command = ["git", "rev-parse", "--show-toplevel", "--git-common-dir"]
    found = process.capture(command, env=environ, cwd=folder)
    if not found.ok:
        return []
    paths = [Path(os.path.abspath(folder.resolve() / line)) for line in found.stdout.splitlines()]
    # A home folder may be a repository too, which has nothing to do with this one.
    is_its_own = paths[0] == folder.resolve() or bool(
        process.capture(["git", "ls-files"], env=environ, cwd=folder).stdout
    )
    return paths if is_its_own else []
