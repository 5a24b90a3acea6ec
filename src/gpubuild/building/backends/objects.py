"""Discarding what earlier builds left, where it can no longer be trusted.

ninja and cargo go by file times and by the files that were there last time. They miss a file that
was replaced by an older one, and a new header that hides another. CMake and Meson also remember
options that have since been taken away.
"""

import os
from pathlib import Path

from gpubuild.base.files import remove
from gpubuild.base.source_tree import NATIVE_SUFFIXES
from gpubuild.building.backends.replay import Recipe
from gpubuild.building.sources import configuration
from gpubuild.building.sources.project import Project
from gpubuild.building.staleness.inputs import MISSING, Inputs
from gpubuild.building.workspace import Workspace
from gpubuild.guest.compiles.units import load_units


def discard_untrusted(
    workspace: Workspace, sources: Project, changed: list[str], old: Inputs, new: Inputs
) -> None:
    root, objects = workspace.worktree.root, workspace.objects
    Recipe.forget(objects)
    files = [key[5:] for key in changed if key.startswith("file:")]
    files = [name for name in files if not name.endswith(".so") and ".gpubuild/" not in name]
    added = [name for name in files if old.get(f"file:{name}", MISSING) == MISSING]
    unchanged = [key[5:] for key in old.keys() - changed if key.startswith("file:")]
    if any(key.startswith("context:") for key in changed) or _could_hide(added, unchanged, root):
        remove(objects)
        return
    edited = [root / name for name in {*files} - {*added} if new[f"file:{name}"] != MISSING]
    oldest_edit = min((file.stat().st_mtime_ns for file in edited), default=None)
    reconfigure = any(key.startswith("variable") for key in changed) or any(
        configuration.needs_clean_folder(name, sources) for name in files
    )
    for tool in ("cargo", "cmake", "meson"):
        backdated = oldest_edit is not None and oldest_edit <= _newest_time(objects / tool)
        if backdated or (reconfigure and tool != "cargo"):
            remove(objects / tool)
    for unit in load_units(objects):
        if not unit.is_current():
            remove(Path(unit.output))


def _could_hide(added: list[str], unchanged: list[str], root: Path) -> bool:
    """Whether an unchanged file may now find one of the `added` files where it found another."""
    names = {os.path.basename(name) for name in added}
    if not names:
        return False
    if any(os.path.basename(name) in names for name in unchanged):
        return True
    own = (root / n for n in unchanged if not os.path.isabs(n) and n.endswith(NATIVE_SUFFIXES))
    texts = (file.read_bytes() for file in own if file.is_file())
    return any(os.fsencode(name) in text for text in texts for name in names)


def _newest_time(folder: Path) -> int:
    return max((file.lstat().st_mtime_ns for file in folder.rglob("*")), default=-1)
