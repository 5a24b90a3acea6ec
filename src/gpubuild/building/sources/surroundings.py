"""The rest of the repository, for a project in a subfolder whose build cannot be watched."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from gpubuild.base.source_tree import list_files
from gpubuild.building.sources.project import Project
from gpubuild.machine import process


def with_surroundings(project: Project, worktree: Path) -> Project:
    """The project, with the other files of its worktree or repository named as `../...`."""
    top = _repository_of(worktree) or worktree
    if top not in project.folder.parents:
        top = _repository_of(project.folder) or project.folder
    if top == project.folder:
        return project
    inside = os.path.join(project.folder.relative_to(top), "")
    up = "../" * inside.count("/")
    others = (up + name for name in list_files(top) if not name.startswith(inside))
    return replace(project, files=(*project.files, *others))


def _repository_of(folder: Path) -> Path | None:
    """None unless git tracks something in `folder`: a home folder may be a repository too."""
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    if top is None or top == folder or shutil.which("git") is None:
        return top
    return top if process.capture(["git", "ls-files"], cwd=folder).stdout else None
