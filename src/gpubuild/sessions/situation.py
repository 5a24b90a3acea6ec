"""What one command line finds out about the machine and the project, each thing once.

Modules are imported where they are used, as a build with nothing to do is mostly imports.
"""

import os
import threading
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gpubuild.base import console, github
from gpubuild.base.errors import GpubuildError, build_failed_earlier
from gpubuild.base.settings.loading import load_settings
from gpubuild.base.settings.model import Settings
from gpubuild.guest.protocol.seeds import fresh_seed
from gpubuild.machine.gpus.inventory import DriverError, Gpu
from gpubuild.machine.gpus.real import real_gpus
from gpubuild.machine.gpus.visibility import MASKS
from gpubuild.machine.host.discovery import find_host
from gpubuild.machine.host.model import Host
from gpubuild.machine.worktree import Worktree
from gpubuild.mock.environment import without_mock

if TYPE_CHECKING:
    from gpubuild.building.result import Build
    from gpubuild.mock.gpus import Mocking


class Situation:
    def __init__(self, root: Path, called_from: Path) -> None:
        self.worktree = Worktree(root.resolve())
        self.called_from = called_from
        self.environ = {"PATH": os.defpath, **without_mock(os.environ), **github.for_children()}
        self.mask_is_a_grant = False
        """Slurm set it, and not the user."""
        self._build_failed = False

    @cached_property
    def settings(self) -> Settings:
        settings = load_settings(self.worktree.root, self.environ)
        return replace(settings, seed=fresh_seed()) if settings.seed is None else settings

    @cached_property
    def host(self) -> Host:
        return find_host(self.settings, self.environ)

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        return real_gpus(self.host, self.environ)

    @github.folded("build")
    def built(self, settings: Settings | None = None) -> "Build":
        if self._build_failed:
            raise build_failed_earlier()
        self._build_failed = True
        # Asking the host and the driver is mostly waiting, which these imports can fill.
        importing = threading.Thread(target=import_module, args=["gpubuild.building.build"])
        importing.start()
        try:
            gpus = self.gpus if self.host.torch.cuda else ()
        except DriverError as error:
            text = f"{error.message}: building as if there were no GPU"
            console.warn(text, fix=error.fix, details=error.details)
            gpus = ()
        finally:
            importing.join()
        from gpubuild.building.build import ensure_built

        settings = settings or self.settings
        build = ensure_built(
            settings,
            self.worktree,
            self.host,
            gpus,
            self.environ,
            lambda env: replace(self.mocking(), beside_real_gpus=True).environ(env),
        )
        self._build_failed = False
        return build

    def mock_is_wanted(self) -> bool:
        if self.settings.gpu != "auto":
            return self.settings.gpu == "mock"
        if self.host.torch.hip or self.gpus:
            return False
        if self.host.torch.cuda:
            console.warn("no GPU here: using MOCK GPUs, which run the kernels on the CPU")
        return True

    def require_real_gpus(self) -> None:
        torch = self.host.torch
        if self.gpus:
            return
        masks = [f"{name}={value}" for name, value in self.environ.items() if name in MASKS]
        has_gpu_support = torch.cuda or torch.hip
        raise GpubuildError(
            "real GPUs are required, but "
            + (
                "none is visible"
                if has_gpu_support
                else f"the host's torch {torch.version} is CPU only"
            ),
            details=[
                ("why", "`gpu` is real, which is the default in CI and inside a Slurm job"),
                *(("mask", mask) for mask in masks),
            ],
            fix="use a machine with an AMD GPU, or the `test` session: there is no mock for ROCm"
            if torch.hip
            else "use a machine with a GPU and a CUDA build of torch; or, to test on mock GPUs, "
            "set GPUBUILD_GPU=mock",
        )

    def mocking(self) -> "Mocking":
        from gpubuild.mock.gpus import Mocking

        return Mocking(self.settings, self.host, self.worktree.root, self.environ)
