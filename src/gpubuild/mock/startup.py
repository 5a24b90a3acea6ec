"""Runs as each Python process starts under the mock, and prepares torch once it is imported."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gpubuild.mock import variables


def install() -> None:
    if not any(isinstance(finder, _TorchFinder) for finder in sys.meta_path):
        # The variables are read now, because a program may clear them before it imports torch.
        finder = _TorchFinder(os.environ[variables.BRIDGE], os.environ[variables.TORCH])
        sys.meta_path.insert(0, finder)


class _TorchFinder:
    """Leaves the finding to the other finders, and adds a step to the loading."""

    def __init__(self, bridge: str, torch_folder: str) -> None:
        self._bridge = bridge
        self._torch_folder = torch_folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    self._prepare_after_loading(spec.loader)
                return spec
        return None

    def _prepare_after_loading(self, loader: Any) -> None:
        load = loader.exec_module

        def load_and_prepare(module: ModuleType) -> None:
            del loader.exec_module
            load(module)
            from gpubuild.mock import torch_setup

            torch_setup.prepare(self._bridge, self._torch_folder)

        loader.exec_module = load_and_prepare
