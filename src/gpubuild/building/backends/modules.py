"""Matching the libraries in a project's packages with what its build declared and made."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.source_tree import list_files
from gpubuild.building.binaries import read_library
from gpubuild.building.staleness.outputs import untracked


def dotted_names(files: Iterable[str], homes: Mapping[str, str]) -> dict[str, str]:
    """File -> the name that it would be imported by, for those of `files` that have one."""
    owners = {home: name for name, home in homes.items()}
    names = {}
    for file in files:
        folder, base = os.path.split(file)
        path, below = os.path.join(folder, base.partition(".")[0]), ""
        while path not in owners and os.path.basename(path):
            path, below = os.path.dirname(path), f".{os.path.basename(path)}{below}"
        if owner := owners.get(path or "."):
            names[file] = owner + below
    return names


def find_libraries(root: Path, project: Path, homes: Mapping[str, str]) -> set[Path]:
    """The libraries in the project's packages, and those beside its top-level names."""
    places = {name: root / home for name, home in homes.items()}
    packages = [home for name, home in places.items() if name.rpartition(".")[0] not in homes]
    elsewhere = [home for name, home in places.items() if home.parent not in places.values()]
    inside = (home / file for home in {*packages, *elsewhere} for file in list_files(home))
    beside = (
        file
        for folder in {project, *(home.parent for home in elsewhere)}
        for file in folder.glob("*.so")
    )
    return {file for file in (*inside, *beside) if file.suffix == ".so" and file.is_file()}


def require_built(declared: Iterable[str], built: Mapping[str, str]) -> None:
    if missing := sorted(set(declared) - set(built.values())):
        raise GpubuildError(
            f"the build ended well, but did not make {', '.join(missing)}",
            fix="check that the project's build_ext neither skips it nor hides its errors",
        )


def refuse_strays(root: Path, files: Iterable[str], python_version: str) -> None:
    """Fail if one of `files`, which this build did not make, is an extension that could load."""
    tag = "cpython-" + "".join(python_version.split(".")[:2])
    loadable = [file for file in files if ".cpython-" not in file or tag in file]
    libraries = {file: read_library(root / file) for file in untracked(root, loadable)}
    strays = [
        f for f, lib in libraries.items() if lib and (lib.is_python_module or lib.links_torch)
    ]
    if strays:
        raise GpubuildError(
            "the project holds a binary that this build did not make, and tests could load it",
            details=[("file", file) for file in strays],
            fix="delete it, if an earlier build left it; if it belongs there, add it to git",
        )
