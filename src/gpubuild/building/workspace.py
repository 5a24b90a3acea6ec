"""Where a worktree keeps the build of one project for one host."""

import re
from dataclasses import dataclass
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.host.model import Host
from gpubuild.machine.worktree import Worktree

_RECORD = "build.json"


@dataclass(frozen=True)
class Workspace:
    worktree: Worktree
    host: Host
    folder: Path

    @classmethod
    def of(cls, worktree: Worktree, host: Host, project: Path) -> "Workspace":
        return cls(worktree, host, worktree.host_folder(host, project))

    @property
    def overlay(self) -> Overlay:
        return Overlay(self.folder / "env", self.host)

    @property
    def objects(self) -> Path:
        return self.folder / "objects"

    @property
    def record_file(self) -> Path:
        """Of the build that is installed."""
        return self.folder / _RECORD

    @property
    def compile_commands(self) -> Path:
        """One for the worktree, so that an editor needs no new setting for another host."""
        return self.worktree.folder / "compile_commands.json"

    @property
    def log(self) -> Path:
        return self.worktree.log("build")


def record_files(worktree: Worktree) -> list[Path]:
    """Those of every workspace."""
    return list(worktree.folder.glob(f"hosts/*/{_RECORD}"))


def require_usable_paths(worktree: Worktree, project: Path) -> None:
    if unusable := re.search(r"[$:\n]", f"{worktree.root}{project}"):
        raise GpubuildError(
            f"setuptools, ninja and PATH cannot take the {unusable[0]!r} in {project}",
            fix="move the worktree to a folder whose path does not have it",
        )
