"""git submodules that are not checked out. An archive has them too, with no git to ask."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_PATH = re.compile(r'^\s*path\s*=\s*"?(.*?)"?\s*$', re.MULTILINE)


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
    listing = repository / ".gitmodules"
    text = listing.read_text(errors="replace") if listing.is_file() else ""
    for name in _PATH.findall(text):
        folder = Path(os.path.normpath(repository / name))
        if repository not in folder.parents or folder.is_symlink():
            continue
        if not folder.is_dir() or set(os.listdir(folder)) <= {".git"}:
            yield folder
        else:
            yield from _absent_from(folder)
