"""Deciding when the object files of earlier builds cannot be trusted.

ninja and cargo go by file times and by the files that were there last time. They miss a file
that was replaced by an older one, and a new header that hides another.
"""

import os
from pathlib import Path

from gpubuild.building.inputs import MISSING, SOURCE_SUFFIXES, Inputs

_LINKED = (".so", ".a", ".o")  # Linking is always done again.


def must_start_clean(
    changed: list[str], old: Inputs, new: Inputs, root: Path, objects: Path
) -> bool:
    if any(key.startswith("context:") for key in changed):
        return True
    edited = {
        key.removeprefix("file:"): old.get(key, MISSING) == MISSING
        for key in changed
        if key.startswith("file:") and not key.endswith(_LINKED) and new[key] != MISSING
    }
    added = {os.path.basename(name) for name, is_new in edited.items() if is_new}
    built_at = _newest_time(objects)
    if any(
        (root / name).stat().st_mtime_ns <= built_at
        for name, is_new in edited.items()
        if not is_new
    ):
        return True
    unchanged = [key[5:] for key in old.keys() - changed if key.startswith("file:")]
    return _could_hide({name for name in added if name.endswith(SOURCE_SUFFIXES)}, unchanged, root)


def _could_hide(added: set[str], unchanged: list[str], root: Path) -> bool:
    if not added:
        return False
    if any(os.path.basename(name) in added for name in unchanged):
        return True
    own = (root / n for n in unchanged if not os.path.isabs(n) and n.endswith(SOURCE_SUFFIXES))
    texts = (file.read_bytes() for file in own if file.is_file())
    return any(os.fsencode(name) in text for text in texts for name in added)


def _newest_time(objects: Path) -> int:
    return max((file.lstat().st_mtime_ns for file in objects.rglob("*")), default=0)
