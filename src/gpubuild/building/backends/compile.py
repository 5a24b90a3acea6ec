"""One run of the project's own build, from which comes a record of what it used and made."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove
from gpubuild.base.settings.model import Settings
from gpubuild.base.source_tree import list_files
from gpubuild.building.backends import modules, wheels
from gpubuild.building.backends.backend import Backend
from gpubuild.building.backends.helpers import build_helpers
from gpubuild.building.backends.instructions import instructions_for
from gpubuild.building.backends.launching import launcher_environ
from gpubuild.building.backends.progress import Progress
from gpubuild.building.backends.replay import write_recipe
from gpubuild.building.backends.setup_requires import asks_for_nothing
from gpubuild.building.compiler.launcher import write_launcher
from gpubuild.building.installing import compile_commands
from gpubuild.building.installing.requirements import require_for_backend
from gpubuild.building.planning.plan import Plan
from gpubuild.building.sources.project import Project
from gpubuild.building.sources.surroundings import with_surroundings
from gpubuild.building.staleness import dependencies
from gpubuild.building.staleness.inputs import InputReader, Inputs, Scope
from gpubuild.building.staleness.outputs import Outputs, untracked
from gpubuild.building.staleness.record import Product, Record
from gpubuild.building.workspace import Workspace
from gpubuild.guest.backend.protocol import Observed
from gpubuild.guest.compiles.units import load_units
from gpubuild.machine.env.packages import Packages
from gpubuild.machine.worktree import Worktree


@dataclass(frozen=True)
class _Run:
    """What came of running the project's build."""

    started: int
    requires: list[str]
    programs: list[Path]
    wheel: Path
    is_in_place: bool
    observed: Observed


def compile_project(
    settings: Settings, plan: Plan, packages: Packages, reader: InputReader, before: Inputs
) -> Record:
    """Build. `before` holds the inputs as they were read just now."""
    workspace, results = plan.workspace, plan.workspace.folder / "results"
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as scratch:
        run = _run(settings, plan, packages, Path(scratch), dependencies.fresh_folder(results))
        _refuse_leftovers(workspace.worktree, run.observed.hidden, run.started)
        with zipfile.ZipFile(run.wheel) as wheel:
            layout = _lay_out(wheel, run, workspace, plan.project, reader)
            product = _product(wheel, layout, run, workspace, plan.project, results)
    outputs = _objects_in_use(workspace.objects, run.observed)
    compile_commands.write_template(workspace, outputs, workspace.worktree.root / product.commands)

    scope = dependencies.scope_of(plan.project, run.observed)
    sources = _sources_now(plan.project, workspace.worktree.root, scope)
    read = _read_by_others(plan, sources, run.observed, layout)
    compiled = dependencies.unit_inputs(workspace.objects, outputs) | set(run.observed.depends)
    keys = reader.standing_keys(scope, sources.files) | dependencies.file_keys(workspace, compiled)
    inputs = reader.read(keys | read | {f"file:{file}" for file in product.files})
    record = _settled(Record(inputs, scope, product), before, run, workspace, plan.project.folder)
    # A replay renews only libraries in place: no wheel, and nothing that setup.py made of them.
    if product.libraries.keys() <= set(product.placed) and not run.observed.unplaced:
        read |= {f"file:{file}" for file in product.generated}
        links = list(run.observed.links.values())
        write_recipe(workspace, record, links, read, plan.toolchain.environ["PATH"])
    return record


def _run(settings: Settings, plan: Plan, packages: Packages, scratch: Path, started: int) -> _Run:
    workspace = plan.workspace
    remove(workspace.log)
    with Outputs(workspace.worktree).replacing(plan.project), Progress(plan).shown() as progress:
        environ = launcher_environ(settings, plan, editing=False)
        instructions = instructions_for(settings, plan, scratch)
        backend = Backend(plan, instructions, environ, progress.on_line)
        requires = (
            [] if asks_for_nothing(plan.project, packages.installed()) else backend.requirements()
        )
        require_for_backend(packages, requires)
        write_launcher(workspace.overlay.tools)  # The env is made again if one of those has gone.
        programs = build_helpers(settings.cargo_install, plan)
        wheel = backend.build()
    observed = backend.observed()
    observed.ran_cargo |= bool(programs)
    return _Run(started, requires, programs, wheel, backend.builds_in_place, observed)


def _lay_out(
    wheel: zipfile.ZipFile, run: _Run, workspace: Workspace, project: Project, reader: InputReader
) -> wheels.Layout:
    worktree, overlay, observed = workspace.worktree, workspace.overlay, run.observed
    if run.is_in_place:
        _place_copies(worktree, observed.unplaced)
        layout = wheels.Layout({name: Path(home) for name, home in observed.homes.items()})
        parents = {name.rpartition(".")[0] for name in layout.homes} - {""}
        layout.homes |= {p: overlay.empty for p in parents if not layout.homes[p].is_dir()}
    else:
        layout = wheels.lay_out(wheel, project, overlay.site_dir, set(observed.read))
        layout.copied = wheels.copied_files(wheel, layout, reader.surrounded_project)
    if not layout.homes:
        raise GpubuildError(
            f"the build backend {project.backend} named no package or module",
            fix="check the list of packages in the project's configuration",
        )
    Outputs(worktree).add(map(worktree.name, layout.placed.values()))
    wheels.place(wheel, layout)
    return layout


def _product(
    wheel: zipfile.ZipFile,
    layout: wheels.Layout,
    run: _Run,
    workspace: Workspace,
    project: Project,
    results: Path,
) -> Product:
    worktree, used_in_place = workspace.worktree, layout.live | layout.placed
    name, requirements = wheels.read_metadata(wheel)
    wheels.write_remainder(
        wheel,
        results / "project.whl",
        lambda member: member in used_in_place or member.startswith("__editable__"),
    )
    homes = {module: worktree.name(home) for module, home in layout.homes.items()}
    placed = _placed_files(workspace, project.folder, homes, run.started)
    site_dir = workspace.overlay.site_dir
    in_env = [] if used_in_place else [worktree.name(site_dir / m) for m in wheel.namelist()]
    libraries = modules.dotted_names((f for f in (*placed, *in_env) if f.endswith(".so")), homes)
    modules.require_built(run.observed.extensions, libraries)
    return Product(
        name=name,
        requires=requirements,
        backend_requires=run.requires,
        homes=homes,
        libraries=libraries,
        wheel=worktree.name(results / "project.whl"),
        commands=worktree.name(results / "commands.json"),
        programs=[worktree.name(program) for program in run.programs],
        placed=sorted(placed),
        generated=sorted(_generated_files(worktree, project, run.observed, run.started) - placed),
        left_out=run.observed.left_out,
    )


def _sources_now(project: Project, root: Path, scope: Scope) -> Project:
    """With the files that the build has added."""
    project = replace(project, files=list_files(project.folder))
    return project if scope == "sources" else with_surroundings(project, root)


def _read_by_others(
    plan: Plan, sources: Project, observed: Observed, layout: wheels.Layout
) -> set[str]:
    """The keys that anything but a compiler used."""
    worktree = plan.workspace.worktree
    return {
        *dependencies.read_by_backend(plan, sources, observed, set(map(str, layout.live.values()))),
        *(f"file:{name}" for name in _among_sources(worktree, observed.edited)),
        *dependencies.file_keys(plan.workspace, map(str, layout.copied)),
        # A new module beside a copied one has to be copied too.
        *(f"folder:{worktree.name(f.parent)}" for f in layout.copied if f.suffix == ".py"),
    }


def _settled(
    record: Record, before: Inputs, run: _Run, workspace: Workspace, project: Path
) -> Record:
    """With its inputs as the build saw them, where that is not how they are now."""
    worktree, observed, made = workspace.worktree, run.observed, set(record.made.files)
    inputs = record.inputs | dependencies.seen_by_backend(worktree, observed)
    inputs = dependencies.without_cmake_folders(
        worktree, project, inputs, observed, made, run.started
    )
    written = made | _among_sources(worktree, observed.edited)
    inputs |= dependencies.unsettled(workspace, inputs, before, written, run.started, record.scope)
    return replace(record, inputs=inputs)


def _refuse_leftovers(worktree: Worktree, places: Iterable[str], started: int) -> None:
    old = (p for p in places if os.path.exists(p) and os.lstat(p).st_ctime_ns < started)
    if names := untracked(worktree.root, map(worktree.name, old)):
        raise GpubuildError(
            "the build made a file whose place another holds, and tests would use that one",
            details=[("file", name) for name in names],
            fix="delete it, if an earlier build left it; if it belongs there, add it to git",
        )


def _place_copies(worktree: Worktree, copies: Mapping[str, str]) -> None:
    places = [place for place in copies if not os.path.lexists(place)]
    Outputs(worktree).add(map(worktree.name, places))
    for place in places:
        os.makedirs(os.path.dirname(place), exist_ok=True)
        shutil.copy(copies[place], place)


def _placed_files(
    workspace: Workspace, project: Path, homes: dict[str, str], started: int
) -> set[str]:
    worktree, outputs = workspace.worktree, Outputs(workspace.worktree)
    among_sources = {name: home for name, home in homes.items() if ".gpubuild/" not in home}
    found = modules.find_libraries(worktree.root, project, among_sources)
    outputs.add(worktree.name(file) for file in found if file.lstat().st_ctime_ns >= started)
    placed = set(outputs.names())
    others = set(map(worktree.name, found)) - placed
    modules.refuse_strays(worktree.root, others, workspace.host.python_version)
    return placed


def _generated_files(
    worktree: Worktree, project: Project, observed: Observed, started: int
) -> set[str]:
    manifests = [project.folder / name for name in project.files if name.endswith("Cargo.toml")]
    locks = (manifest.with_suffix(".lock") for manifest in manifests)
    written: list[str | Path] = [
        *observed.written,
        *(k for k in locks if k.exists() and k.stat().st_ctime_ns >= started),
    ]
    # A file that the build only edited is a source, which the cache must never put back.
    return _among_sources(worktree, written) - _among_sources(worktree, observed.edited)


def _among_sources(worktree: Worktree, files: Iterable[str | Path]) -> set[str]:
    names = map(worktree.name, filter(os.path.isfile, files))
    return {name for name in names if not os.path.isabs(name) and ".egg-info" not in name}


def _objects_in_use(objects: Path, observed: Observed) -> set[str]:
    """The folder also holds the objects of sources that are no longer built."""
    if observed.links:
        return {output for link in observed.links.values() for output in link["objects"]}
    return {unit.output for unit in load_units(objects) if os.path.exists(unit.output)}
