"""What the checks look at."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpubuild.building.archs import ArchList
from gpubuild.building.build_files import lines_matching
from gpubuild.building.checks.branches import is_always_reached
from gpubuild.building.checks.finding import Level
from gpubuild.building.checks.search_paths import SearchPaths
from gpubuild.building.project import Project
from gpubuild.config import Settings
from gpubuild.devices.inventory import Gpu, driver_cuda
from gpubuild.files import HEADER_SUFFIXES
from gpubuild.host.model import Host, Toolkit

_C_FAMILY = (*HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_ENOUGH_FOR_INCLUDES = 1 << 14


@dataclass(frozen=True)
class Subject:
    settings: Settings
    project: Project
    host: Host
    environ: Mapping[str, str]
    """The build's."""
    toolkit: Toolkit | None
    archs: ArchList | None
    gpus: Sequence[Gpu]
    """The real NVIDIA ones."""

    @cached_property
    def includes(self) -> dict[str, str]:
        """Each header that the project's own sources name, with the first that does."""
        sources = [name for name in self.project.own_files if name.endswith(_C_FAMILY)]
        return {
            header: name
            for name in reversed(sources)
            for header in _INCLUDE.findall(
                text_of(self.project.folder / name, _ENOUGH_FOR_INCLUDES)
            )
        }

    @cached_property
    def search_paths(self) -> SearchPaths:
        return SearchPaths(self.host, self.environ)

    @cached_property
    def driver_cuda(self) -> tuple[int, int] | None:
        return driver_cuda(self.environ) if self.gpus else None

    @property
    def level_for_tests(self) -> Level:
        return level_for_tests(self.settings)

    @property
    def compiles_cuda(self) -> bool:
        return bool(self.project.own_cuda_files) and self.settings.cuda is not False

    def where(self, pattern: str, *, for_sure: bool = False) -> list[tuple[str, str]]:
        """The lines of the build files that match, as rows of a finding."""
        return [
            ("where", f"{file}:{number}: {text[:200]}")
            for file, number, text in lines_matching(self.project, re.compile(pattern))
            if not for_sure or is_always_reached(file, text_of(self.project.folder / file), number)
        ]


def level_for_tests(settings: Settings) -> Level:
    """Of something that keeps tests from running on this machine's GPUs."""
    are_used = settings.gpu != "mock" and settings.launcher == "local"
    return Level.LIKELY if are_used else Level.WARNING


def text_of(file: Path, most: int = 1 << 24) -> str:
    """The start of a file. One that cannot be read has nothing to tell."""
    try:
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                return stream.read(most)
    except OSError:
        pass
    return ""


def release(version: str) -> tuple[int, ...]:
    """Major and minor."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
