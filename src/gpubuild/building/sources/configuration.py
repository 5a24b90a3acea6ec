"""What CMake's and Meson's files show that a build reads, since those tools cannot be watched."""

import os
import re
from collections.abc import Iterator

from gpubuild.base.source_tree import NATIVE_SUFFIXES
from gpubuild.building.sources.project import Project

CONFIGURATION = re.compile(r"CMakeLists\.txt|.*\.cmake|meson[._].*|pyproject\.toml|build\.rs")
_CUSTOM_STEP = re.compile(r"custom_(command|target)|ExternalProject|generator\s*\(", re.IGNORECASE)
_MESON_READS = re.compile(r"fs\.read|run_command|custom_target|configure_file")
_VARIABLE = re.compile(r"ENV\{(\w+)}")


def python_files_named(project: Project) -> list[str]:
    """The Python files that the configuration names, and so may read or run."""
    # Meson names every file that it installs, which says nothing unless it also reads some.
    texts = (t for name, t in _texts(project) if "meson" not in name or _MESON_READS.search(t))
    named = {word for text in texts for word in re.findall(r"[\w.-]+\.py\b", text)}
    return [name for name in project.files if os.path.basename(name) in named]


def variables_named(project: Project) -> set[str]:
    return {name for _, text in _texts(project) for name in _VARIABLE.findall(text)}


def needs_clean_folder(changed: str, project: Project) -> bool:
    """Whether CMake or Meson might not act on this change in a folder that they have used."""
    if CONFIGURATION.fullmatch(os.path.basename(changed)):
        return True
    # A custom step need not declare what it reads.
    return not changed.endswith(NATIVE_SUFFIXES) and any(
        _CUSTOM_STEP.search(text) for _, text in _texts(project)
    )


def _texts(project: Project) -> Iterator[tuple[str, str]]:
    for name in project.files:
        base, file = os.path.basename(name), project.folder / name
        if CONFIGURATION.fullmatch(base) and file.is_file():
            yield base, file.read_text(errors="replace")
