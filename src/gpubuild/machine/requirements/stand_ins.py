"""What pip is shown in place of torch, its runtime and the project.

Left alone, pip shadows the host's torch, and exits 0, as soon as anything wants another version.
A stand-in is metadata with no dependencies, and a constraint holds pip to it.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpubuild.base import console
from gpubuild.guest.probes.pip_internals import Conflict
from gpubuild.machine.requirements import torch_tree
from gpubuild.machine.requirements.model import Wanted
from gpubuild.machine.requirements.requirement_files import Reader

NO_SUCH_TORCH = "torch==0+host"
"""The constraint on pip's isolated builds, which fail rather than fetch a torch."""

_ANY_PROJECT_VERSION = "9999+host"


class StandIns:
    def __init__(self, owned: Mapping[str, str], project_name: str | None) -> None:
        self._owned = owned
        self._relaxed: set[str] = set()
        self.versions = {name: torch_tree.unpublished(version) for name, version in owned.items()}
        if project_name:
            self.versions[project_name] = _ANY_PROJECT_VERSION

    def metadata(self) -> Iterator[tuple[str, str, str]]:
        """Each one's name, the stem of its file names, and its METADATA."""
        for name, version in self.versions.items():
            text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            yield name, f"{name.replace('-', '_')}-{version}", text

    def relax(self, conflicts: Iterable[Conflict]) -> bool:
        """If a package wants another torch, have the stand-in claim to be that one."""
        for asker, asker_version, text in conflicts:
            need = Requirement(text)
            name = canonicalize_name(need.name)
            if name not in self.versions or name in self._relaxed:
                continue
            version = torch_tree.version_meeting(need.specifier)
            if version and not torch_tree.accepts(need, self.versions[name]):
                if name in self._owned:
                    release = f"{asker} {asker_version}"
                    console.warn(torch_tree.mismatch(release, need, self._owned[name]))
                self.versions[name] = version
                self._relaxed.add(name)
                return True
        return False


def take_constraints(
    env: dict[str, str], owned: Mapping[str, str], markers: Mapping[str, str]
) -> list[Wanted]:
    """Move the user's constraints out of `env`, less those on the packages that the host owns."""
    names = env.pop("PIP_CONSTRAINT", "").split()
    if urls := [name for name in names if "://" in name]:
        env["PIP_CONSTRAINT"] = " ".join(urls)
    files = [Reader(Path.cwd(), env).file(Path(name)) for name in names if name not in urls]
    return [
        entry
        for file in files
        for entry in file.wanted + file.constraints
        if entry.name not in owned and entry.applies(markers)
    ]
