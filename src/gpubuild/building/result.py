"""What a finished build leaves for the stages after it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpubuild.building.planning.archs import ArchList
from gpubuild.building.planning.plan import Plan


class Tools(NamedTuple):
    """Their versions."""

    nvcc: str | None
    cxx: str | None
    cargo: str | None


@dataclass(frozen=True)
class Build:
    python: Path
    environ: Mapping[str, str] = field(repr=False)
    """Every variable for running a command in the env."""
    library_paths: tuple[Path, ...]
    """The libraries that were built, and the folder for those of torch's JIT."""
    package_dirs: tuple[Path, ...]
    """Where the env's Python finds distributions, in order."""
    tools: Tools
    archs: ArchList | None
    needs_device_code: bool
    plan: Plan = field(repr=False)
    """Only for this package, to explain a failure that the tests meet."""

    @classmethod
    def of(cls, plan: Plan, libraries: Iterable[str]) -> "Build":
        toolchain, cuda, overlay = plan.toolchain, plan.toolchain.cuda, plan.workspace.overlay
        root, nvcc = plan.workspace.worktree.root, cuda.toolkit.version if cuda else None
        return cls(
            python=overlay.python,
            environ=plan.run_environ,
            library_paths=(*(root / file for file in libraries), plan.jit_folder),
            package_dirs=tuple(overlay.package_dirs(plan.run_environ)),
            tools=Tools(nvcc, toolchain.cxx_version, toolchain.cargo_version),
            archs=cuda.archs if cuda else None,
            needs_device_code=toolchain.needs_device_code,
            plan=plan,
        )
