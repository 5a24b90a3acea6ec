"""Which torch a binary was made for, and who made the binary."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpubuild.building.binaries import Linkage, search_bytes
from gpubuild.building.diagnosis.model import Row
from gpubuild.building.diagnosis.origins import lines_with, origins
from gpubuild.building.planning.plan import Plan
from gpubuild.building.staleness.outputs import untracked
from gpubuild.guest.compiles.units import load_units

_TORCH_HEADER = r"/include/(?:c10|ATen|torch/csrc)/"
_VERSION_FILES = {
    "version.py": r"__version__ = ['\"]([^'\"]+)",
    "build-version": r"(\S+)",
    "include/torch/headeronly/version.h": r'TORCH_VERSION\s+(?:\\\s+)?"([^"]+)',
    "include/torch/csrc/api/include/torch/version.h": r'TORCH_VERSION\s+(?:\\\s+)?"([^"]+)',
}
_DOWNLOAD = re.compile(r"[\w.+%-]*(?:torch|pt)[-_]?\d[\w.+%-]*\.(?:whl|zip|tar\.gz|so)\b")
_FORCE_SWITCH = r"\b[A-Z_\d]*(?:FORCE_(?:BUILD|COMPILE)|FROM_SOURCE)[A-Z_\d]*\b"


@dataclass(frozen=True)
class Maker:
    """Someone other than this build, which compiles against the host's torch."""

    evidence: list[Row]
    fix: str


def host_row(plan: Plan) -> Row:
    torch = plan.host.torch
    revision = f", git {torch.git_revision[:10]}" if torch.git_revision else ""
    return "host", f"torch {torch.version} ({torch.flavour}{revision}) in {torch.folder}"


def describe_torch(folder: Path) -> str:
    for name, pattern in _VERSION_FILES.items():
        with suppress(OSError):
            if version := re.search(pattern, (folder / name).read_text(errors="replace")):
                return f"torch {version[1]} in {folder}"
    return f"the torch in {folder}"


def other_maker(plan: Plan, file: Path, linkage: Linkage, symbol: str | None) -> Maker | None:
    """What shows that `file` was not compiled here for the host's torch, if anything does."""
    other = next(_other_torches(plan, file, linkage), None)
    made_for = [("made for", describe_torch(other))] if other else []
    *built, jit_folder = plan.library_paths()
    if is_below(file, jit_folder):
        return None
    if file not in built and (maker := package_of(plan, file)):
        return Maker([*maker.evidence, *made_for], maker.fix)
    name = plan.worktree.name(file)
    for_host = f"one made for torch {plan.host.torch.version} ({plan.host.torch.flavour})"
    if os.path.isabs(name) or not untracked(plan.worktree.root, [name]):
        how = "lies outside the worktree" if os.path.isabs(name) else "is tracked by git"
        return Maker(
            [("prebuilt", f"it {how}, and this build did not make it"), *made_for],
            f"build it again, or replace it with {for_host}",
        )
    if _was_not_compiled(plan, symbol):
        switches = lines_with(plan, _FORCE_SWITCH)[:1]
        switch = switches and re.search(_FORCE_SWITCH, switches[0][1])
        return Maker(
            [
                ("prebuilt", "no compile of it was seen, so the build copies or downloads it"),
                *(made_for or _downloads(plan)),
                *(("switch", text) for _, text in switches),
            ],
            f"make the project compile it, with {switch[0]} in `build.env`"
            if switch
            else f"make the project compile it (`build.env` can set its switch), or use {for_host}",
        )
    if other := next(_other_headers(plan), other):
        return Maker(
            [("made for", describe_torch(other)), *origins(plan, re.escape(str(other)))],
            f"take {other} out of the build's variables and flags, and run `gpubuild clean build`",
        )
    return None


def package_of(plan: Plan, file: Path) -> Maker | None:
    """The installed package that `file` belongs to."""
    sites = (plan.overlay.site_dir, *plan.host.site_dirs)
    inside = [file.resolve().relative_to(s.resolve()) for s in sites if is_below(file, s)]
    installed, torch = plan.packages.installed(), plan.host.torch
    for name, package in installed.distributions.items() if inside else ():
        if name != "torch" and f"\n{inside[0]}," in f"\n{package.read_text('RECORD')}":
            place = "the env" if is_below(file, plan.overlay.folder) else "the host"
            wants = [n for n in installed.needs(name) if n.name == "torch" and not installed.has(n)]
            return Maker(
                [
                    ("package", f"{name} {package.version}, in {place}"),
                    *(("made for", str(need)) for need in wants),
                ],
                f"install the {name} that is made for torch {torch.version} ({torch.flavour}), "
                "or build it from source against that torch",
            )
    return None


def is_below(file: Path, folder: Path) -> bool:
    return file.resolve().is_relative_to(folder.resolve())


def _other_torches(plan: Plan, file: Path, linkage: Linkage) -> Iterator[Path]:
    """From the binary's rpath, and from the file names that torch's checks leave in it."""
    linked = (f.parent for f in linkage.search_path if os.path.exists(f / "libc10.so"))
    included = search_bytes(file, rb"\0(/[ -~]{1,300}?)" + _TORCH_HEADER.encode())
    folders = [*linked, *([Path(os.fsdecode(included))] if included else [])]
    return (folder for folder in folders if _is_another_torch(plan, folder))


def _other_headers(plan: Plan) -> Iterator[Path]:
    header = re.compile(f"(.+?){_TORCH_HEADER}")
    for unit in load_units(plan.objects):
        folders = {Path(found[1]) for found in map(header.match, unit.inputs) if found}
        yield from (folder for folder in sorted(folders) if _is_another_torch(plan, folder))


def _is_another_torch(plan: Plan, folder: Path) -> bool:
    """A project may keep headers of its own in include/ATen. Another machine's folder is absent."""
    signs = (folder / name for name in ("lib/libc10.so", "include/c10/macros", "build-version"))
    is_torch = not os.path.exists(folder) or any(map(os.path.exists, signs))
    return is_torch and not is_below(folder, plan.host.torch.folder)


def _was_not_compiled(plan: Plan, symbol: str | None) -> bool:
    """cargo's and Meson's compiles are not recorded, so nothing is known of those."""
    if plan.toolchain.cargo_version or plan.project.tool not in ("setuptools", "cmake"):
        return False
    objects = [Path(unit.output) for unit in load_units(plan.objects)]
    if objects and symbol and all(file.exists() for file in objects):
        name = b"(%s)\0" % re.escape(symbol.encode())
        return not any(search_bytes(file, name) for file in objects)
    commands = plan.worktree.folder / "compile_commands.json"  # A cached build has only these.
    return commands.exists() and not json.loads(commands.read_bytes())


def _downloads(plan: Plan) -> list[Row]:
    with suppress(OSError):
        if name := _DOWNLOAD.search(plan.worktree.log("build").read_text(errors="replace")):
            return [("made for", f"see the name {name[0]}, in the build's log")]
    return []
