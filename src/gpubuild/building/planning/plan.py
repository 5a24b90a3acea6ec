"""Everything that is decided before a build: project, env, toolchain and how to read inputs."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpubuild.base import cache, console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.building.planning.toolchain import Toolchain, choose_toolchain, cuda_variables
from gpubuild.building.sources.project import Project, read_project
from gpubuild.building.sources.surroundings import with_surroundings
from gpubuild.building.staleness.inputs import NEIGHBOURHOOD, PLACE, InputReader, Inputs, Scope
from gpubuild.building.staleness.record import Record
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.env.packages import Packages
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.gpus.rocm import what_decides_archs
from gpubuild.machine.gpus.targets import Capability
from gpubuild.machine.host.model import Host
from gpubuild.machine.requirements import declared
from gpubuild.machine.requirements.model import Requirements
from gpubuild.machine.worktree import Worktree

_RECORD = "build.json"


@dataclass(frozen=True)
class Plan:
    settings: Settings
    worktree: Worktree
    project: Project
    overlay: Overlay
    packages: Packages
    project_extras: set[str]
    for_later: Requirements
    """Test requirements that wait until the build has told the project's name."""
    toolchain: Toolchain
    real_gpus: Sequence[Capability]
    reader: InputReader
    environ: Mapping[str, str]
    check: Callable[[], None]
    """Runs doctor's checks, once. A build with nothing to compile is spared them."""

    @property
    def host(self) -> Host:
        return self.overlay.host

    @property
    def python(self) -> Path:
        return self.overlay.python

    @property
    def folder(self) -> Path:
        return self.overlay.folder.parent

    @property
    def objects(self) -> Path:
        return self.folder / "objects"

    @property
    def record_file(self) -> Path:
        return self.folder / _RECORD

    @cached_property
    def tool_folders(self) -> tuple[str, ...]:
        """How the paths start that hold tools and packages, the same for every worktree."""
        host, toolkit = self.host, self.toolchain.cuda and self.toolchain.cuda.toolkit
        folders = [host.prefix, *host.site_dirs, host.torch.folder, self.settings.cache_dir]
        folders += [toolkit.root, *toolkit.include_dirs, *toolkit.library_dirs] if toolkit else []
        starts = [*(os.path.join(folder, "") for folder in folders), os.path.expanduser("~/.")]
        others = (start for start in starts if not f"{self.project.folder}/".startswith(start))
        return (os.path.join(self.worktree.folder, ""), *others)

    @cached_property
    def surrounded_project(self) -> Project:
        return with_surroundings(self.project, self.worktree.root)

    def sources(self, scope: Scope) -> Project:
        """The project. A build that cannot be watched may also read the files around it."""
        return self.project if scope == "sources" else self.surrounded_project

    def standing_keys(self, scope: Scope, files: Sequence[str] | None = None) -> set[str]:
        folder, name_of = self.project.folder, self.worktree.name
        prefix = os.path.join(name_of(folder), "").removeprefix("./")
        names = (
            name_of(f"{folder}/{name}") if name.startswith("../") else prefix + name
            for name in (self.sources(scope).files if files is None else files)
        )
        return self.reader.standing_keys(names, scope)

    def read_inputs(self, record: Record) -> Inputs:
        """The present value of each key that bears on whether `record` is current."""
        return self.reader.read(self.standing_keys(record.scope) | record.inputs.keys())

    def library_paths(self) -> list[Path]:
        """The libraries that were built, and the folder for those of torch's JIT."""
        product = Record.load(self.record_file).product
        built = [self.worktree.root / file for file in (product.libraries if product else ())]
        return [*built, Path(self.runtime_environ()["TORCH_EXTENSIONS_DIR"])]

    def runtime_environ(self) -> dict[str, str]:
        """The variables for tests and commands, which may compile with torch's JIT `load()`."""
        toolchain, environ = self.toolchain, dict(self.environ)
        if toolchain.cuda:
            environ |= cuda_variables(toolchain.cuda, environ)
        key = cache.digest(self.folder, self.host.torch, toolchain.cxx_version, toolchain.cuda)
        jit = Path(environ.get("TORCH_EXTENSIONS_DIR") or self.folder / "jit")
        return self.overlay.activated(environ) | {"TORCH_EXTENSIONS_DIR": str(jit / key)}


def require_usable_paths(worktree: Worktree, project: Project) -> None:
    if unusable := re.search(r"[$:\n]", f"{worktree.root}{project.folder}"):
        raise GpubuildError(
            f"setuptools, ninja and PATH cannot take the {unusable[0]!r} in {project.folder}",
            fix="move the worktree to a folder whose path does not have it",
        )


def make_plan(
    settings: Settings,
    worktree: Worktree,
    host: Host,
    gpus: Sequence[Gpu],
    environ: Mapping[str, str],
) -> Plan:
    """Choose the toolchain, and make an env that is ready to build in."""
    project = read_project(settings.project)
    require_usable_paths(worktree, project)
    folder = worktree.host_folder(host, project.folder)
    overlay = Overlay(folder / "env", host)
    real_gpus = [gpu.capability for gpu in gpus]
    toolchain = choose_toolchain(settings, project, overlay, folder / "objects", real_gpus, environ)
    console.say("host", toolchain.describe(host))

    @functools.cache
    def check() -> None:
        from gpubuild.building.checks import check_before_build

        check_before_build(settings, project, host, toolchain, gpus)

    if not (folder / _RECORD).exists():
        check()  # A first build installs requirements, which can take minutes.
    for_build = declared.listed(project.build_requires, "[build-system] in pyproject.toml")
    for_now, for_later = declared.before_build(
        project.folder,
        project.pyproject,
        settings.test_requirements,
        uses_torch_testing=project.uses_torch_testing,
        environ=environ,
        cache_dir=settings.cache_dir,
    )
    overlay.ensure(settings.cache_dir, environ)
    worktree.point_at(overlay.folder)
    packages = Packages(overlay, settings, environ, worktree.log("pip"))
    packages.project_name = project.pyproject.get("project", {}).get("name")
    packages.require("declared", for_build + for_now)
    releases, cuda = packages.installed().releases(), toolchain.cuda
    context = {
        "the host's torch": [host.python_version, host.torch],
        PLACE.removeprefix("context:"): project.folder,
        NEIGHBOURHOOD.removeprefix("context:"): worktree.root.parent,
        "the C++ compiler": toolchain.cxx_version,
        "the CUDA toolkit": cuda and [cuda.toolkit.root, cuda.toolkit.version],
        "the list of archs": cuda
        and [cuda.archs.archs, cuda.overrules_project, sorted(set(real_gpus))],
        "cargo": toolchain.cargo_version,
        "a build setting": [
            settings.cuda,
            settings.cargo_install,
            settings.build_env,
            settings.cache_bytes > 0,
        ],
        "a build requirement": [releases.get(entry.name or "") for entry in for_build.wanted],
    }
    if host.torch.hip:
        context["the list of archs"] = what_decides_archs(toolchain.environ)
    digests = {name: cache.digest(value) for name, value in context.items()}
    return Plan(
        settings=settings,
        worktree=worktree,
        project=project,
        overlay=overlay,
        packages=packages,
        project_extras=for_now.project_extras | for_later.project_extras,
        for_later=for_later,
        toolchain=toolchain,
        real_gpus=real_gpus,
        reader=InputReader(worktree, digests, toolchain.environ),
        environ=environ,
        check=check,
    )
