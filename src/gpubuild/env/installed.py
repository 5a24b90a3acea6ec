"""What an env already has, read from the metadata on disk."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion


class Installed:
    """The distributions in `folders`. Of two with one name, the earlier wins, as on import."""

    def __init__(self, folders: Sequence[Path], markers: Mapping[str, str]) -> None:
        self._markers = markers
        self.distributions: dict[str, importlib.metadata.Distribution] = {}
        for folder in folders:
            for info in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
                self.distributions.setdefault(
                    canonicalize_name(info.stem.partition("-")[0]),
                    importlib.metadata.PathDistribution(info),
                )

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

    def has_with_needs(self, requirement: Requirement, assumed: frozenset[str]) -> bool:
        """Whether it is here with all that it needs, taking the `assumed` names as met."""
        pending, seen = [requirement], set()
        while pending:
            need = pending.pop()
            name = canonicalize_name(need.name)
            if name in assumed or str(need) in seen:
                continue
            if not self.has(need):
                return False
            seen.add(str(need))
            pending += self.needs(name, sorted(need.extras))
        return True
