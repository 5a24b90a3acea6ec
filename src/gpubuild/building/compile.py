"""One run of the project's build, from which comes a record of what it used and made."""

import os
import tempfile
from pathlib import Path

import pyproject_hooks

from gpubuild import cache, console
from gpubuild.building import dependencies, modules
from gpubuild.building.archs import Capability
from gpubuild.building.backend import Backend
from gpubuild.building.helpers import build_helpers
from gpubuild.building.hooks.protocol import Instructions, Observed
from gpubuild.building.inputs import MISSING, UNSETTLED, Inputs, git_key
from gpubuild.building.outputs import Outputs
from gpubuild.building.plan import Plan
from gpubuild.building.progress import Progress
from gpubuild.building.record import Product, Record
from gpubuild.env import declared
from gpubuild.errors import GpubuildError
from gpubuild.files import list_files
from gpubuild.mock.profiles import PROFILES


def compile_project(plan: Plan, before: Inputs) -> Record:
    """Build. `before` holds the inputs as they were read just now."""
    worktree, project = plan.worktree, plan.project
    log, wheels = worktree.log("build"), plan.folder / "wheel"
    cache.remove(log)
    cache.remove(wheels)
    wheels.mkdir()
    started = wheels.stat().st_ctime_ns  # The file system's clock, which may not be ours.
    progress = Progress(project.folder)
    with (
        tempfile.TemporaryDirectory(prefix="gpubuild-") as reports,
        Outputs(worktree).replacing(project.folder),
        progress.heartbeat(),
    ):
        instructions = _instructions(plan, reports)
        backend = Backend(project, plan.overlay.python, plan.toolchain, instructions, log, progress)
        backend_requires = backend.requirements()
        plan.packages.require("backend", declared.listed(backend_requires, "the build backend"))
        programs = build_helpers(
            plan.settings.cargo_install,
            project.folder,
            plan.folder / "helpers",
            plan.toolchain,
            log,
        )
        wheel = backend.build_editable(wheels)
        observed = backend.observed()
    if not observed.homes:
        raise GpubuildError(
            f"the build backend {project.backend} named no package or module",
            fix="gpubuild builds setuptools projects: check `build-backend` and `packages`",
        )
    files = [worktree.name(project.folder / name) for name in list_files(project.folder)]
    homes = {name: worktree.name(home) for name, home in observed.homes.items()}
    found = modules.find_libraries(worktree.root, project.folder, homes)
    made = {worktree.name(file) for file in found if _is_new(file, started)}
    Outputs(worktree).add(made)
    libraries = modules.dotted_names(made, homes)
    modules.require_built(observed.extensions, libraries)
    others = {worktree.name(file) for file in found} - made
    modules.refuse_strays(worktree.root, others, plan.host.python_version)
    observed.ran_cargo |= bool(programs)
    whole_tree = dependencies.may_have_read_anything(observed, project)
    libraries_elsewhere = (
        file for file in files if file.endswith(".so") and _is_new(worktree.root / file, started)
    )
    kept = filter(os.path.isfile, observed.written)
    written = {*made, *libraries_elsewhere, *map(worktree.name, kept)}
    inputs = _inputs_used(plan, observed, files, written, whole_tree)
    inputs |= _unsettled(inputs, before, written, started, worktree.root, whole_tree)
    console.say("build", f"{progress.compiled} compiled in {progress.seconds:.1f} s")
    product = Product(
        wheel=worktree.name(wheel),
        backend_requires=backend_requires,
        homes=homes,
        libraries=libraries,
        programs=[worktree.name(program) for program in programs],
        left_out=observed.left_out,
    )
    return Record(inputs, whole_tree, product)


def _instructions(plan: Plan, reports: str) -> Instructions:
    worktree, toolchain, cuda = plan.worktree, plan.toolchain, plan.toolchain.cuda
    others = [plan.host.prefix, *plan.host.site_dirs, plan.host.torch.folder]
    others += [plan.settings.cache_dir, Path(tempfile.gettempdir()), Path(__file__).parents[1]]
    others += [Path(module.__file__ or "").parent for module in (os, pyproject_hooks)]
    pretend = cuda and not plan.real_gpus and plan.settings.cuda is not False
    return Instructions(
        worktree=str(worktree.root),
        not_sources=[
            str(folder)
            for folder in [worktree.folder, worktree.root / ".git", *others]
            if not plan.project.folder.is_relative_to(folder)
        ],
        objects=str(plan.objects),
        reports=reports,
        compilers=cache.digest(toolchain.cxx_version, cuda and cuda.toolkit.version),
        has_cargo=toolchain.cargo_version is not None,
        pretend_gpu=_gpu_properties(cuda.archs.archs[-1].capability) if cuda and pretend else None,
    )


def _gpu_properties(capability: Capability) -> dict[str, int | str]:
    """What torch would report, going by the mock profile that is nearest."""
    older = [profile for profile in PROFILES if profile.capability <= capability]
    profile = max(older, key=lambda profile: profile.capability, default=PROFILES[0])
    limits = profile.limits
    return {
        "name": profile.product_name,
        "major": capability[0],
        "minor": capability[1],
        "total_memory": profile.memory_bytes,
        "multi_processor_count": profile.multiprocessors,
        "warp_size": 32,
        "max_threads_per_block": limits.threads_per_block,
        "max_threads_per_multi_processor": limits.threads_per_multiprocessor,
        "shared_memory_per_block": limits.shared_per_block,
        "shared_memory_per_block_optin": limits.shared_per_block_optin,
        "shared_memory_per_multiprocessor": limits.shared_per_multiprocessor,
    }


def _is_new(file: Path, started: int) -> bool:
    return file.lstat().st_ctime_ns >= started


def _inputs_used(
    plan: Plan, observed: Observed, files: list[str], written: set[str], whole_tree: bool
) -> Inputs:
    def is_input(path: str) -> bool:
        return not path.startswith(str(plan.objects)) and ".egg-info" not in path

    name = plan.worktree.name
    compiled = dependencies.compiled_files(
        plan.objects, plan.project.folder, plan.toolchain.environ
    )
    variables = {*observed.variables, *dependencies.cargo_variables(plan.objects)}
    keys = plan.reader.standing_keys(files, whole_tree=whole_tree)
    keys |= {f"file:{name(path)}" for path in {*compiled, *observed.read} if is_input(path)}
    keys |= {f"file:{file}" for file in written if not os.path.isabs(file) or file.endswith(".so")}
    keys |= {f"variable:{variable}" for variable in variables}
    keys |= {"variables:"} if observed.listed_variables else set()
    root = plan.worktree.root
    keys |= {git_key(command, cwd, root) for cwd, *command in observed.git_queries.values()}
    # These keep the values that setup.py saw. Libraries are absent during every build.
    seen = {f"folder:{name(path)}": value for path, value in observed.listings.items()}
    seen |= {f"path:{name(p)}": v for p, v in observed.kinds.items() if not p.endswith(".so")}
    return plan.reader.read(keys) | {key: value for key, value in seen.items() if is_input(key)}


def _unsettled(
    inputs: Inputs, before: Inputs, written: set[str], started: int, root: Path, whole_tree: bool
) -> Inputs:
    """Mark the files that were edited while the build ran: it may have read either version."""

    def was_edited(key: str) -> bool:
        name = key.removeprefix("file:")
        if name == key or name in written or name.endswith("Cargo.lock"):
            return False
        if whole_tree and before.get(key) == inputs.get(key):
            return False  # Some generator wrote the same content again.
        if inputs[key] == MISSING:
            return before.get(key, MISSING) != MISSING
        return not (root / name).exists() or (root / name).stat().st_ctime_ns >= started

    return dict.fromkeys(filter(was_edited, inputs), UNSETTLED)
