"""Working out, once a build has run, which inputs it used."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove
from gpubuild.base.source_tree import list_files
from gpubuild.base.state import load_state, save_state
from gpubuild.building.compiler.depfiles import read_depfile, tidy
from gpubuild.building.planning.plan import Plan
from gpubuild.building.sources import configuration
from gpubuild.building.sources.project import Project
from gpubuild.building.staleness.inputs import MISSING, UNSETTLED, Inputs, Scope, git_key
from gpubuild.building.workspace import Workspace
from gpubuild.guest.backend.protocol import Observed
from gpubuild.guest.compiles import units
from gpubuild.machine import process
from gpubuild.machine.worktree import Worktree

_CARGO_VARIABLE = re.compile(r"^(?:# env-dep:|cargo::?rerun-if-env-changed=)(\w+)", re.MULTILINE)
_CARGO_SETTINGS = (
    *("Cargo.toml", "Cargo.lock", ".cargo/config.toml", ".cargo/config"),
    *("rust-toolchain", "rust-toolchain.toml"),
)
_SHARED = re.compile(r"\.so(\.[\d.]+)?$")
_TOUCHED_FORMAT = 1


def fresh_folder(folder: Path) -> int:
    """Make it empty, and return the time by its file system's clock, which may not be ours."""
    remove(folder)
    folder.mkdir(parents=True)
    return folder.stat().st_ctime_ns


def scope_of(project: Project, observed: Observed) -> Scope:
    """How many of the project's files have to count, beyond those that were seen to be read."""
    if project.tool != "setuptools":
        return "data" if project.tool else "everything"
    scripts = [name for name in project.files if os.path.basename(name) == "build.rs"]
    undeclared = not all(project.mentions("rerun-if-", [name]) for name in scripts)
    unknown = observed.ran_unknown_program or (observed.ran_cargo and undeclared)
    return "everything" if unknown else "sources"


def file_keys(workspace: Workspace, paths: Iterable[str]) -> set[str]:
    objects = os.path.join(workspace.objects, "")
    kept = (path for path in paths if not path.startswith(objects) and ".egg-info" not in path)
    return {f"file:{workspace.worktree.name(path)}" for path in kept}


def unit_inputs(objects: Path, outputs: Iterable[str]) -> set[str]:
    records = (units.load_unit(units.record_of(objects, output)) for output in outputs)
    return {path for unit in records if unit for path in unit.inputs}


def read_by_backend(plan: Plan, project: Project, observed: Observed, live: set[str]) -> set[str]:
    """The keys that all but the compilers used. `live` files were read only to be packed."""
    objects, root = plan.workspace.objects, plan.workspace.worktree.root
    paths = (set(observed.read) - live) | _read_by_cargo(objects)
    paths |= _read_by_ninja(objects, project.tool, plan.tool_folders, plan.toolchain.environ)
    variables = {*observed.variables, *_cargo_variables(objects)}
    if project.tool != "setuptools":
        paths |= {str(project.folder / name) for name in configuration.python_files_named(project)}
        variables |= configuration.variables_named(project)
    return {
        *file_keys(plan.workspace, paths),
        *(f"variable:{name}" for name in variables),
        *(["variables:"] if observed.listed_variables else []),
        *(git_key(command, cwd, root) for cwd, *command in observed.git_queries.values()),
    }


def seen_by_backend(worktree: Worktree, observed: Observed) -> Inputs:
    """Listings and tests for existence, with the answers that setup.py got."""
    name = worktree.name
    seen = {f"folder:{name(path)}": value for path, value in observed.listings.items()}
    # Libraries are absent during every build.
    seen |= {f"path:{name(p)}": v for p, v in observed.kinds.items() if not p.endswith(".so")}
    return {key: value for key, value in seen.items() if ".egg-info" not in key}


def without_cmake_folders(
    worktree: Worktree,
    project: Path,
    inputs: Inputs,
    observed: Observed,
    made: set[str],
    started: int,
) -> Inputs:
    """What CMake generates in a build folder of setup.py's own follows from the other inputs."""
    folders = [
        worktree.name(folder) + "/"
        for folder in observed.cmake_folders
        if not os.path.exists(os.path.join(folder, "CMakeLists.txt"))
        and not project.is_relative_to(folder)
    ]

    def is_scratch(kind: str, name: str) -> bool:
        inside = name not in made and f"{name}/".startswith(tuple(folders))
        if inside and kind == "file":  # One that this build did not write may be the user's.
            file = worktree.root / name
            return not file.exists() or file.stat().st_ctime_ns >= started
        above = kind == "path" and any(folder.startswith(f"{name}/") for folder in folders)
        return kind in ("file", "path", "folder") and (inside or above)

    return {key: value for key, value in inputs.items() if not is_scratch(*key.split(":", 1))}


def unsettled(
    workspace: Workspace,
    inputs: Inputs,
    before: Inputs,
    written: set[str],
    started: int,
    scope: Scope,
) -> Inputs:
    """Mark the inputs that changed while the build ran: it may have read either version."""

    def was_touched(key: str) -> bool:
        if not key.startswith("file:") or inputs[key] == MISSING:
            return False
        path = os.path.join(workspace.worktree.root, key.removeprefix("file:"))
        return not os.path.exists(path) or os.stat(path).st_ctime_ns >= started

    keys = {key for key in inputs if key.startswith(("file:", "git:"))}
    keys -= {f"file:{name}" for name in written}
    touched = set(filter(was_touched, keys))
    if scope != "sources":
        touched -= _regenerated(workspace, touched) & before.keys()
    differing = {key for key in keys & before.keys() if before[key] != inputs[key]}
    return dict.fromkeys(touched | differing, UNSETTLED)


def _regenerated(workspace: Workspace, touched: set[str]) -> set[str]:
    """Those that the last build touched too. That tells a generator from `git stash` and `pop`."""
    file = workspace.folder / "touched.json"
    earlier = (load_state(file, _TOUCHED_FORMAT) or {}).get("keys", ())
    save_state(file, _TOUCHED_FORMAT, {"keys": sorted(touched)})
    return touched.intersection(earlier)


def _read_by_cargo(objects: Path) -> set[str]:
    files = set()
    for depfile in objects.glob("cargo/**/*.d"):
        # cargo's own depfiles lie beside its artifacts. The others are rustc's, and relative.
        if "build" not in depfile.relative_to(objects).parts and depfile.parent.name != "deps":
            files |= read_depfile(depfile, depfile.parent)
    folders = [Path(name) for name in files if os.path.isdir(name)]
    files |= {str(folder / name) for folder in folders for name in list_files(folder)}
    # No depfile lists the manifests of a path dependency, or of the workspace above.
    above = {folder for name in files for folder in Path(name).parents}
    files |= {str(folder / name) for folder in above for name in _CARGO_SETTINGS}
    return set(filter(os.path.isfile, files))


def _cargo_variables(objects: Path) -> set[str]:
    """The variables that crates and their build scripts say they read."""
    files = [*objects.glob("cargo/**/deps/*.d"), *objects.glob("cargo/**/build/*/output")]
    texts = (file.read_text(errors="replace") for file in files)
    return {name for text in texts for name in _CARGO_VARIABLE.findall(text)}


def _read_by_ninja(
    objects: Path, tool: str | None, tool_folders: tuple[str, ...], environ: Mapping[str, str]
) -> set[str]:
    """What CMake's or Meson's steps start from: configuration, sources and static libraries."""
    folder = objects / str(tool)
    if not (folder / "build.ninja").exists():
        return set()

    def ask(*question: str) -> list[str]:
        answer = process.capture(["ninja", "-t", *question], cwd=folder, env=environ)
        if not answer.ok:  # With no answer, an edit to any of these files would go unnoticed.
            raise GpubuildError(
                f"ninja cannot list what the build in {folder} reads",
                details=[("cause", answer.tail)],
                fix="run `gpubuild clean build`",
            )
        return answer.stdout.splitlines()

    def paths(names: Iterable[str]) -> set[str]:
        return {tidy(os.path.join(folder, name)) for name in set(names)}

    leaves = paths([*ask("targets", "rule"), *ask("targets", "rule", "phony")])
    leaves = {p for p in leaves if not (p.startswith(tool_folders) or _SHARED.search(p))}
    # CMake's compiles go through the launcher, which has their headers.
    headers = ask("deps") if tool == "meson" else []
    return {
        *filter(os.path.isfile, leaves),
        *paths(line[4:] for line in headers if line.startswith("    ")),
    }
