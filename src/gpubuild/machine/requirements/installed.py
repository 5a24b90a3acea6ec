"""What an env already has, read from the metadata on disk."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

if TYPE_CHECKING:
    from importlib.metadata import Distribution


class Installed:
    """The distributions in `folders`. Of two with one name, the earlier wins, as on import."""

    def __init__(self, folders: Sequence[Path], markers: Mapping[str, str]) -> None:
        self._markers = markers
        self._infos: dict[str, Path] = {}
        for folder in folders:
            with suppress(OSError):
                for entry in sorted(os.listdir(folder)):
                    if entry.endswith((".dist-info", ".egg-info")):
                        name = canonicalize_name(entry.rpartition(".")[0].partition("-")[0])
                        self._infos.setdefault(name, folder / entry)

    def __contains__(self, name: str) -> bool:
        return canonicalize_name(name) in self._infos

    @cached_property
    def distributions(self) -> dict[str, "Distribution"]:
        from importlib.metadata import PathDistribution  # Slow to import, and often not needed.

        return {name: PathDistribution(info) for name, info in self._infos.items()}

    def releases(self, without: str | None = None) -> dict[str, str]:
        """Name -> the name of its metadata folder, which holds the version."""
        return {name: info.name for name, info in self._infos.items() if name != without}

    def version(self, name: str) -> str | None:
        return self.distributions[name].version if name in self.distributions else None

    def needs(self, name: str, extras: Sequence[str] = ()) -> list[Requirement]:
        """What a distribution requires on this host."""
        needs = []
        for text in (name in self.distributions and self.distributions[name].requires) or ():
            try:
                need = Requirement(text)
            except InvalidRequirement:
                continue
            if need.marker is None or any(
                need.marker.evaluate({**self._markers, "extra": extra}) for extra in ("", *extras)
            ):
                need.marker = None
                needs.append(need)
        return needs

    def has(self, requirement: Requirement) -> bool:
        version = self.version(canonicalize_name(requirement.name))
        try:
            return bool(version and requirement.specifier.contains(version, prereleases=True))
        except InvalidVersion:
            return False

    def first_unmet(self, requirement: Requirement, assumed: frozenset[str]) -> Requirement | None:
        """Of it and all that it needs, taking the `assumed` names as met."""
        pending, seen = [requirement], set()
        while pending:
            need = pending.pop()
            name = canonicalize_name(need.name)
            if name in assumed or str(need) in seen:
                continue
            if not self.has(need):
                return need
            seen.add(str(need))
            pending += self.needs(name, sorted(need.extras))
        return None
