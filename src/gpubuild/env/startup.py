"""Runs as each Python of a worktree's env starts: adds the host, and puts the worktree first.

A copy of this file sits in the env and is started by a .pth file, so it can import only the
standard library.
"""

import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

LAYER_FILE = "layer.json"
PROJECT_FILE = "project.json"
BUILD_VARIABLE = "_GPUBUILD_BUILD"


class WorktreeFinder:
    """Resolves the names that it owns, and everything below them, in one place only.

    setuptools puts its editable finder last, where a copy in the host or on PYTHONPATH beats it.
    """

    def __init__(self, homes: dict[str, str]) -> None:
        self._homes = homes  # Module name -> its package folder, or its file with no suffix.

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._homes:
            return self._find_home(name, path) or self._refuse_others(name, path)
        parent = sys.modules.get(name.rpartition(".")[0])
        if self._owns(name) and getattr(parent, "__file__", None):
            return PathFinder.find_spec(name, path) or self._refuse_others(name, path)
        return None

    def _owns(self, name: str) -> bool:
        return any(name.startswith(f"{owned}.") for owned in self._homes)

    def _find_home(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        from importlib.util import spec_from_file_location

        home = self._homes[name]
        init = os.path.join(home, "__init__.py")
        if os.path.isfile(init):  # The folder need not be named as the package is.
            return spec_from_file_location(name, init)
        spec = PathFinder.find_spec(name, [os.path.dirname(home)])
        if spec and spec.origin:
            return spec
        if not os.path.isdir(home):
            return None
        # A namespace package is shared with other distributions, whose parts come second.
        others = PathFinder.find_spec(name, path)
        shared = others.submodule_search_locations if others and not others.origin else None
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(dict.fromkeys([home, *(shared or ())]))
        return spec

    def _refuse_others(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        # Raising at once would break `find_spec(name) is None` tests for optional modules.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
            if spec and spec.has_location:
                raise ModuleNotFoundError(
                    f"No module named {name!r} in this worktree (ignoring {spec.origin})", name=name
                )
        return None


def start() -> None:
    if any(isinstance(finder, WorktreeFinder) for finder in sys.meta_path):
        return  # Some Pythons read a venv's .pth files twice.
    _keep_bytecode_in_env()
    layer = _read(LAYER_FILE)
    for folder in layer["site_dirs"]:
        site.addsitedir(folder)
    if layer["torch_parent"] not in sys.path:
        sys.path.append(layer["torch_parent"])
    building = BUILD_VARIABLE in os.environ
    homes = {} if building else _read(PROJECT_FILE)
    sys.meta_path.insert(0, WorktreeFinder({"gpubuild": layer["gpubuild"], **homes}))
    try:
        if building:
            __import__("gpubuild.building.hooks", fromlist=["install"]).install()
        if "_GPUBUILD_MOCK" in os.environ:
            __import__("gpubuild.mock.startup", fromlist=["install"]).install()
    except Exception:
        # site would print the error and carry on, to a build or a mock that is only half there.
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def _keep_bytecode_in_env() -> None:
    """Write no __pycache__ into the host, but still read those that it has."""
    prefix = sys.pycache_prefix = sys.pycache_prefix or os.path.join(sys.prefix, "bytecode")
    read = SourceFileLoader.get_data

    def get_data(self: SourceFileLoader, path: str) -> bytes:
        try:
            return read(self, path)
        except OSError:
            folder, name = os.path.split(path)
            if not (name.endswith(".pyc") and folder.startswith(prefix)):
                raise
            return read(self, os.path.join(folder[len(prefix) :], "__pycache__", name))

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]


def _read(name: str) -> dict[str, str]:
    import json

    with open(os.path.join(sys.prefix, name), encoding="utf-8") as file:
        content: dict[str, str] = json.load(file)
    return content
