"""One run of the project's own build, from which comes a record of what it used and made."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove
from gpubuild.base.source_tree import list_files
from gpubuild.building.backends import modules, wheels
from gpubuild.building.backends.backend import Backend
from gpubuild.building.backends.helpers import build_helpers
from gpubuild.building.backends.progress import Progress
from gpubuild.building.backends.replay import write_recipe
from gpubuild.building.compiler.launcher import write_launcher
from gpubuild.building.installing import compile_commands
from gpubuild.building.planning.plan import Plan
from gpubuild.building.sources.project import Project
from gpubuild.building.sources.surroundings import with_surroundings
from gpubuild.building.staleness import dependencies
from gpubuild.building.staleness.inputs import Inputs, Scope
from gpubuild.building.staleness.outputs import Outputs, untracked
from gpubuild.building.staleness.record import Product, Record
from gpubuild.guest.backend.protocol import Observed
from gpubuild.guest.compiles.units import load_units
from gpubuild.machine.requirements import declared


def compile_project(plan: Plan, before: Inputs) -> Record:
    """Build. `before` holds the inputs as they were read just now."""
    worktree, project = plan.worktree, plan.project
    log, results = worktree.log("build"), plan.folder / "results"
    remove(log)
    started = dependencies.fresh_folder(results)
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as scratch:
        with Outputs(worktree).replacing(project), Progress(plan).shown() as progress:
            backend = Backend(plan, Path(scratch), log, progress)
            requires = backend.requirements()
            plan.packages.require("backend", declared.listed(requires, "the build backend"))
            write_launcher(plan.overlay.tools)  # The env is made again if one of those has gone.
            programs = build_helpers(plan, log)
            built_wheel = backend.build()
        observed = backend.observed()
        observed.ran_cargo |= bool(programs)
        _refuse_leftovers(plan, observed.hidden, started)
        with zipfile.ZipFile(built_wheel) as wheel:
            name, requirements = wheels.read_metadata(wheel)
            layout = _lay_out(plan, wheel, observed, in_place=backend.builds_in_place)
            used_in_place = layout.live | layout.placed
            wheels.write_remainder(
                wheel,
                results / "project.whl",
                lambda member: member in used_in_place or member.startswith("__editable__"),
            )
            members = wheel.namelist()

    homes = {module: worktree.name(home) for module, home in layout.homes.items()}
    placed = _placed_files(plan, homes, started)
    in_env = [] if layout.live or layout.placed else [plan.overlay.site_dir / m for m in members]
    candidates = [*placed, *map(worktree.name, in_env)]
    libraries = modules.dotted_names((file for file in candidates if file.endswith(".so")), homes)
    modules.require_built(observed.extensions, libraries)
    outputs = _objects_in_use(plan, observed)
    compile_commands.write_template(plan, outputs, results / "commands.json")
    product = Product(
        name=name,
        requires=requirements,
        backend_requires=requires,
        homes=homes,
        libraries=libraries,
        wheel=worktree.name(results / "project.whl"),
        commands=worktree.name(results / "commands.json"),
        programs=[worktree.name(program) for program in programs],
        placed=sorted(placed),
        generated=sorted(_generated_files(plan, observed, started) - placed),
        left_out=observed.left_out,
    )

    scope = dependencies.scope_of(project, observed)
    sources, live = _sources_now(plan, scope), set(map(str, layout.live.values()))
    read = dependencies.read_by_backend(plan, sources, observed, live)
    read |= {f"file:{name}" for name in _among_sources(plan, observed.edited)}
    read |= dependencies.file_keys(plan, map(str, layout.copied))
    # A new module beside a copied one has to be copied too.
    read |= {f"folder:{worktree.name(f.parent)}" for f in layout.copied if f.suffix == ".py"}
    compiled = dependencies.unit_inputs(plan.objects, outputs) | set(observed.depends)
    keys = plan.standing_keys(scope, sources.files) | read
    keys |= dependencies.file_keys(plan, compiled) | {f"file:{file}" for file in product.files}
    inputs = plan.reader.read(keys) | dependencies.seen_by_backend(plan, observed)
    inputs = dependencies.without_cmake_folders(plan, inputs, observed, set(product.files), started)
    written = {*product.files, *_among_sources(plan, observed.edited)}
    inputs |= dependencies.unsettled(plan, inputs, before, written, started, scope)
    record = Record(inputs, scope, product)
    read |= {f"file:{file}" for file in product.generated}
    # A replay renews only libraries in place: no wheel, and nothing that setup.py made of them.
    if libraries.keys() <= placed and not observed.unplaced:
        write_recipe(plan, record, list(observed.links.values()), read)
    return record


def _sources_now(plan: Plan, scope: Scope) -> Project:
    """With the files that the build has added."""
    project = replace(plan.project, files=list_files(plan.project.folder))
    return project if scope == "sources" else with_surroundings(project, plan.worktree.root)


def _lay_out(
    plan: Plan, wheel: zipfile.ZipFile, observed: Observed, *, in_place: bool
) -> wheels.Layout:
    if in_place:
        _place_copies(plan, observed.unplaced)
        layout = wheels.Layout({name: Path(home) for name, home in observed.homes.items()})
        parents = {name.rpartition(".")[0] for name in layout.homes} - {""}
        layout.homes |= {p: plan.overlay.empty for p in parents if not layout.homes[p].is_dir()}
    else:
        layout = wheels.lay_out(wheel, plan.project, plan.overlay.site_dir, set(observed.read))
        layout.copied = wheels.copied_files(wheel, layout, plan.surrounded_project)
    if not layout.homes:
        raise GpubuildError(
            f"the build backend {plan.project.backend} named no package or module",
            fix="check the list of packages in the project's configuration",
        )
    Outputs(plan.worktree).add(map(plan.worktree.name, layout.placed.values()))
    wheels.place(wheel, layout)
    return layout


def _refuse_leftovers(plan: Plan, places: Iterable[str], started: int) -> None:
    old = (p for p in places if os.path.exists(p) and os.lstat(p).st_ctime_ns < started)
    if names := untracked(plan.worktree.root, map(plan.worktree.name, old)):
        raise GpubuildError(
            "the build made a file whose place another holds, and tests would use that one",
            details=[("file", name) for name in names],
            fix="delete it, if an earlier build left it; if it belongs there, add it to git",
        )


def _place_copies(plan: Plan, copies: Mapping[str, str]) -> None:
    places = [place for place in copies if not os.path.lexists(place)]
    Outputs(plan.worktree).add(map(plan.worktree.name, places))
    for place in places:
        os.makedirs(os.path.dirname(place), exist_ok=True)
        shutil.copy(copies[place], place)


def _placed_files(plan: Plan, homes: dict[str, str], started: int) -> set[str]:
    worktree, outputs = plan.worktree, Outputs(plan.worktree)
    among_sources = {name: home for name, home in homes.items() if ".gpubuild/" not in home}
    found = modules.find_libraries(worktree.root, plan.project.folder, among_sources)
    outputs.add(worktree.name(file) for file in found if file.lstat().st_ctime_ns >= started)
    placed = set(outputs.names())
    others = set(map(worktree.name, found)) - placed
    modules.refuse_strays(worktree.root, others, plan.host.python_version)
    return placed


def _generated_files(plan: Plan, observed: Observed, started: int) -> set[str]:
    project = plan.project
    manifests = [project.folder / name for name in project.files if name.endswith("Cargo.toml")]
    locks = (manifest.with_suffix(".lock") for manifest in manifests)
    written: list[str | Path] = [
        *observed.written,
        *(k for k in locks if k.exists() and k.stat().st_ctime_ns >= started),
    ]
    # A file that the build only edited is a source, which the cache must never put back.
    return _among_sources(plan, written) - _among_sources(plan, observed.edited)


def _among_sources(plan: Plan, files: Iterable[str | Path]) -> set[str]:
    names = map(plan.worktree.name, filter(os.path.isfile, files))
    return {name for name in names if not os.path.isabs(name) and ".egg-info" not in name}


def _objects_in_use(plan: Plan, observed: Observed) -> set[str]:
    """The folder also holds the objects of sources that are no longer built."""
    if observed.links:
        return {output for link in observed.links.values() for output in link["objects"]}
    return {unit.output for unit in load_units(plan.objects) if os.path.exists(unit.output)}
