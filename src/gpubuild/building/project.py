"""The project to build: its backend and the files in its folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpubuild.config import read_pyproject
from gpubuild.errors import GpubuildError

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_EDITABLE_SETUPTOOLS = "setuptools>=64"
_SKIPPED_ANYWHERE = ("__pycache__", "node_modules")
_SKIPPED_AT_TOP = ("build", "dist")
_NOT_SOURCE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
# CUDA files in these folders do not make the project itself a CUDA one.
_ASIDE = re.compile(
    r"(^|/)(tests?|examples?|samples|bench(marks?)?|docs?|third[_-]?party|3rdparty|vendor|extern(al)?)/"
)


@dataclass(frozen=True)
class Project:
    folder: Path
    pyproject: dict[str, Any]
    backend: str
    backend_path: list[str]
    build_requires: list[str]
    files: tuple[str, ...]
    """Relative to `folder`, as they were when the project was read."""

    @property
    def has_cuda_files(self) -> bool:
        return any(name.endswith(".cu") for name in self.files)

    @property
    def own_cuda_files(self) -> list[str]:
        return [name for name in self.files if name.endswith(".cu") and not _ASIDE.search(name)]

    def mentions(self, text: str, names: list[str]) -> bool:
        files = (self.folder / name for name in names)
        return any(file.is_file() and text.encode() in file.read_bytes() for file in files)

    @property
    def uses_torch_testing(self) -> bool:
        tests = [name for name in self.files if name.endswith(".py") and "test" in name]
        return self.mentions("torch.testing._internal", tests)


def read_project(folder: Path) -> Project:
    pyproject = read_pyproject(folder)
    if not (folder / "setup.py").is_file() and not {"build-system", "project"} & pyproject.keys():
        raise GpubuildError(
            f"{folder} has no setup.py, and no pyproject.toml that describes a project",
            fix="run gpubuild in the project's folder, or name that in the `project` setting",
        )
    build_system = pyproject.get("build-system", {})
    requires = build_system.get("requires", []) if isinstance(build_system, dict) else None
    if not isinstance(requires, list):
        raise GpubuildError(
            f"cannot read [build-system] in {folder / 'pyproject.toml'}",
            fix='make its `requires` a list, as in requires = ["setuptools"]',
        )
    backend = str(build_system.get("build-backend", _DEFAULT_BACKEND))
    return Project(
        folder=folder,
        pyproject=pyproject,
        backend=backend,
        backend_path=build_system.get("backend-path", []),
        build_requires=requires + [_EDITABLE_SETUPTOOLS] * backend.startswith("setuptools."),
        files=list_files(folder),
    )


def list_files(folder: Path) -> tuple[str, ...]:
    """Every file, tracked or not, outside hidden folders, envs and other tools' build folders."""
    return tuple(sorted(_walk(str(folder), "")))


def _walk(folder: str, prefix: str) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError:
        return
    if prefix and any(entry.name in _NOT_SOURCE_MARKERS for entry in entries):
        return
    for entry in entries:
        name = entry.name
        if not entry.is_dir(follow_symlinks=False):
            if not name.startswith(".#"):  # An editor's lock.
                yield prefix + name
        elif not (
            (name.startswith(".") and name != ".cargo")
            or name.endswith(".egg-info")
            or name in _SKIPPED_ANYWHERE
            or prefix + name in _SKIPPED_AT_TOP
        ):
            yield from _walk(entry.path, f"{prefix}{name}/")
