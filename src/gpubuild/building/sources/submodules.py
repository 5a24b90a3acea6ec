"""git submodules that are not checked out. An archive has them too, with no git to ask."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpubuild.building.sources.build_files import text_of

_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?(.*?)"?[ \t]*$', re.MULTILINE)


@dataclass(frozen=True)
class Submodule:
    top: Path
    folder: Path

    @property
    def name(self) -> str:
        return os.path.relpath(self.folder, self.top)

    @property
    def fix(self) -> str:
        if (self.top / ".git").exists():
            return f"cd {shlex.quote(str(self.top))} && git submodule update --init --recursive"
        return "clone the project with --recurse-submodules: archives leave them out"


def absent_submodules(project: Path) -> list[Submodule]:
    """Those with an empty folder, or none."""
    folders = (project, *project.parents)
    top = next((folder for folder in folders if (folder / ".git").exists()), project)
    return [Submodule(top, folder) for folder in _absent_from(top)]


def _absent_from(repository: Path) -> Iterator[Path]:
    for name in _PATH.findall(text_of(repository / ".gitmodules")):
        folder = Path(os.path.normpath(repository / name))
        if repository not in folder.parents or os.path.islink(folder):
            continue
        if not os.path.isdir(folder) or _is_empty(folder):
            yield folder
        else:
            yield from _absent_from(folder)


def _is_empty(folder: Path) -> bool:
    return os.access(folder, os.R_OK) and set(os.listdir(folder)) <= {".git"}
