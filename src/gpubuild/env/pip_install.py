"""Installing into the env with pip, which is shown stand-ins for torch and its runtime.

Left alone, pip shadows the host's torch, and exits 0, as soon as anything wants another version.
A stand-in is metadata with no dependencies, and a constraint holds pip to it.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpubuild import console, process
from gpubuild.env import torch_tree
from gpubuild.env.overlay import Overlay
from gpubuild.env.requirement_files import Requirements, Wanted, read_file
from gpubuild.host import installers

_CONFLICT = re.compile(r"^\s+(\S+ \S+) depends on (.+)$", re.MULTILINE)
_ANY_PROJECT_VERSION = "9999+host"
_NO_SUCH_TORCH = "torch==0+host"


def install(
    overlay: Overlay,
    requirements: Requirements,
    owned: Mapping[str, str],
    project_name: str | None,
    environ: Mapping[str, str],
    log: Path,
) -> None:
    """Install `requirements`, which hold none of the `owned` packages, nor the project."""
    env = installers.pip_environ(overlay.activated(environ))
    inherited = _take_constraints(env, owned, overlay.host.markers)
    constraints = [*inherited, *(entry.text for entry in requirements.constraints)]
    pip = _Pip(overlay, owned, project_name, constraints, env, log)
    for options in dict.fromkeys(entry.options for entry in requirements.wanted):
        together = [entry for entry in requirements.wanted if entry.options == options]
        # pip checks hashes for all of an install or for none of it.
        if hashed := [_line(entry, entry.hashes) for entry in together if entry.hashes]:
            pip.install([*options, *hashed], "--no-deps", "--require-hashes")
        if options:
            pip.install([*options, *map(_line, together)])
    pip.install([_line(entry) for entry in requirements.wanted])


def _line(entry: Wanted, hashes: Iterable[str] = ()) -> str:
    return " ".join([entry.text, *(f"--hash={value}" for value in hashes), entry.build_options])


def _take_constraints(
    env: dict[str, str], owned: Mapping[str, str], markers: Mapping[str, str]
) -> list[str]:
    """Move the user's constraints out of `env`, less those on the packages that the host owns."""
    names = env.pop("PIP_CONSTRAINT", "").split()
    if urls := [name for name in names if "://" in name]:
        env["PIP_CONSTRAINT"] = " ".join(urls)
    files = [read_file(Path(name), Path.cwd(), env) for name in names if name not in urls]
    return [
        entry.text
        for file in files
        for entry in file.wanted + file.constraints
        if entry.name not in owned and entry.applies(markers)
    ]


class _Pip:
    def __init__(
        self,
        overlay: Overlay,
        owned: Mapping[str, str],
        project_name: str | None,
        constraints: list[str],
        env: dict[str, str],
        log: Path,
    ) -> None:
        self._overlay = overlay
        self._owned = owned
        self._constraints = constraints
        self._env = env
        self._log = log
        self._claimed = {name: torch_tree.unpublished(version) for name, version in owned.items()}
        if project_name:
            self._claimed[project_name] = _ANY_PROJECT_VERSION
        self._relaxed: set[str] = set()

    def install(self, lines: list[str], *flags: str) -> None:
        while not (finished := self._attempt(lines, flags)).ok:
            if "--no-build-isolation" not in flags and _build_wanted_torch(finished.stdout):
                flags = (*flags, "--no-build-isolation")
            elif not self._relax(finished.stdout):
                raise installers.pip_failure(
                    "cannot install the project's requirements",
                    finished,
                    self._log,
                    fix="correct the requirement that pip names, or install it into the host",
                )

    def _relax(self, output: str) -> bool:
        """If a package wants another torch, have the stand-in claim to be that one."""
        for asker, text in _CONFLICT.findall(output):
            try:
                need = Requirement(text.replace(" and ", ","))
            except InvalidRequirement:
                continue
            name = canonicalize_name(need.name)
            if name not in self._claimed or name in self._relaxed:
                continue
            version = torch_tree.version_meeting(need.specifier)
            if version and not torch_tree.accepts(need, self._claimed[name]):
                if name in self._owned:
                    console.warn(torch_tree.mismatch(asker, need, self._owned[name]))
                self._claimed[name] = version
                self._relaxed.add(name)
                return True
        return False

    def _attempt(self, lines: list[str], flags: Iterable[str]) -> process.Finished:
        with tempfile.TemporaryDirectory(prefix="gpubuild-") as temporary:
            folder = Path(temporary)
            for name, version in self._claimed.items():
                info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
                info.mkdir()
                (info / "METADATA").write_text(
                    f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                )
            pins = [f"{name}=={version}" for name, version in self._claimed.items()]
            command = [*installers.PIP, f"--python={self._overlay.python}", "install", *flags]
            command += ["--no-warn-script-location", "--no-warn-conflicts", "--no-compile"]
            files = {"requirement": lines}
            if "--require-hashes" not in flags:
                files["constraint"] = [*pins, *self._constraints]
            if "--no-build-isolation" not in flags:
                files["build-constraint"] = [_NO_SUCH_TORCH]
            for option, content in files.items():
                (folder / option).write_text("\n".join(content), encoding="utf-8")
                command.append(f"--{option}={folder / option}")
            path = os.pathsep.join(filter(None, [temporary, self._env.get("PYTHONPATH")]))
            return process.logged(command, self._log, env=self._env | {"PYTHONPATH": path})


def _build_wanted_torch(output: str) -> bool:
    return _NO_SUCH_TORCH in output or "No module named 'torch'" in output
