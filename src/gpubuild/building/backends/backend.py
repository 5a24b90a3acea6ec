"""Calling the project's build backend in the env, with no isolation and with the hooks on."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import pyproject_hooks

from gpubuild.base.errors import GpubuildError
from gpubuild.building.backends.instructions import instructions_for
from gpubuild.building.backends.launching import launcher_environ
from gpubuild.building.backends.progress import Progress
from gpubuild.building.diagnosis.builds import build_failure
from gpubuild.building.planning.plan import Plan
from gpubuild.guest.backend.protocol import Observed
from gpubuild.guest.startup import BUILD_VARIABLE
from gpubuild.machine import process
from gpubuild.machine.host import installers
from gpubuild.machine.toolchain import compilers


class Backend:
    """setuptools builds in place, for an editable wheel. Any other backend makes a whole wheel."""

    def __init__(self, plan: Plan, scratch: Path, log: Path, progress: Progress) -> None:
        project = self._project = plan.project
        if project.tool == "cargo" and plan.toolchain.cargo_version is None:
            raise compilers.missing_cargo(project.backend)  # Or maturin would download a Rust.
        self._plan = plan
        self._scratch = scratch
        self._log = log
        self._progress = progress
        self._config: dict[str, str] = {}
        if project.tool in ("cmake", "meson"):
            self._config["build-dir"] = str(plan.objects / project.tool)
        # A setup.py may run pip too.
        self._environ = installers.pip_environ(launcher_environ(plan, editing=False))
        self._environ |= _cmake_search_paths(plan)
        instructions = instructions_for(plan, scratch)
        if not plan.settings.shortcuts:
            instructions = replace(instructions, jobs=1)  # Nothing is compiled ahead.
        self._environ[BUILD_VARIABLE] = json.dumps(asdict(instructions))
        try:
            self._hooks = pyproject_hooks.BuildBackendHookCaller(
                str(project.folder),
                project.backend,
                project.backend_path,
                runner=self._run,
                python_executable=str(plan.overlay.python),
            )
        except (TypeError, ValueError) as error:
            raise GpubuildError(
                f"cannot use `backend-path` in pyproject.toml: {error}",
                fix="list folders inside the project, relative to it",
            ) from error

    @cached_property
    def builds_in_place(self) -> bool:
        """An in-tree backend that wraps setuptools' may not pass on the hook for that."""
        project = self._project
        if project.tool != "setuptools" or not project.backend_path:
            return project.tool == "setuptools"
        return "build_editable" in self._hooks._supported_features()  # As pip asks it.

    def requirements(self) -> list[str]:
        with self._explained():
            if self.builds_in_place:
                return list(self._hooks.get_requires_for_build_editable())
            return list(self._hooks.get_requires_for_build_wheel(self._config))

    def build(self) -> Path:
        with self._explained():
            if self.builds_in_place:
                return self._scratch / self._hooks.build_editable(str(self._scratch))
            return self._scratch / self._hooks.build_wheel(str(self._scratch), self._config)

    def observed(self) -> Observed:
        return Observed.load(self._scratch)

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        finished = process.logged(
            cmd,
            self._log,
            env=self._environ | dict(extra_environ or {}),
            cwd=self._project.folder,
            on_line=self._progress.on_line,
        )
        if finished.ok:
            return
        if needy := self.observed().need_cargo:
            raise compilers.missing_cargo(", ".join(needy))
        raise build_failure("the build", finished, self._log, self._plan)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        backend = self._project.backend
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The backend's own, which pip hides too.
                yield
        except pyproject_hooks.BackendUnavailable as error:
            raise GpubuildError(
                f"cannot import the build backend {backend}",
                details=[("cause", error.traceback.strip().rpartition("\n")[2] or str(error))],
                fix="name its package under `requires` in [build-system]",
            ) from error
        except FileNotFoundError as error:
            raise GpubuildError(
                "the build ended early, and built nothing",
                details=[("log", str(self._log))],
                fix="find where setup.py exits before it calls setup()",
            ) from error


def _cmake_search_paths(plan: Plan) -> dict[str, str]:
    """CMake ignores CPATH and LIBRARY_PATH, and find_package(Torch) needs NVRTC among others."""
    cuda, environ = plan.toolchain.cuda, plan.toolchain.environ
    if cuda is None:
        return {}
    folders = {
        "CMAKE_INCLUDE_PATH": cuda.toolkit.include_dirs,
        "CMAKE_LIBRARY_PATH": cuda.toolkit.library_dirs,
    }
    return {
        name: os.pathsep.join(filter(None, [environ.get(name), *map(str, ours)]))
        for name, ours in folders.items()
    }
