"""What the checks look at."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpubuild.base.settings.model import Settings
from gpubuild.base.source_tree import HEADER_SUFFIXES
from gpubuild.building.checks.branches import is_reached
from gpubuild.building.checks.finding import Level
from gpubuild.building.checks.search_paths import SearchPaths
from gpubuild.building.planning.archs import ArchList
from gpubuild.building.sources.build_files import lines_in, own_build_files, text_of
from gpubuild.building.sources.project import Project
from gpubuild.machine.gpus.inventory import Gpu, driver_cuda
from gpubuild.machine.host.model import Host, Toolkit

CUDA_EXTENSION = r"CUDAExtension\s*\(|=\s*CUDAExtension\b"
_C_FAMILY = (*HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_ENOUGH_FOR_INCLUDES = 1 << 14
_FOR_ROCM = re.compile(r"(?i)(?<![a-z])(hip|rocm)(?![a-z])")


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
        if not self.host.torch.hip:
            sources = [name for name in sources if not _FOR_ROCM.search(name)]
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

    @cached_property
    def build_files(self) -> dict[str, str]:
        return own_build_files(self.project)

    @property
    def level_for_tests(self) -> Level:
        """Of something that keeps tests from running on this machine's GPUs."""
        are_used = self.settings.gpu != "mock" and self.settings.launcher == "local"
        return Level.LIKELY if are_used else Level.WARNING

    @cached_property
    def level_for_nvcc(self) -> Level:
        """Of something that keeps torch's own way of compiling CUDA from working."""
        if not self.project.own_cuda_files or self.settings.cuda is False:
            return Level.WARNING
        # Another build may have its own way, or leave the files to torch's JIT.
        return Level.FATAL if self.where(CUDA_EXTENSION, for_sure=True) else Level.LIKELY

    def where(self, pattern: str, *, for_sure: bool = False) -> list[tuple[str, str]]:
        """The lines of the build files that match and may be reached, as rows of a finding."""
        rows = []
        for file, number, text in lines_in(self.build_files, re.compile(pattern)):
            code = text_of(self.project.folder / file)
            reached = is_reached(file, code, number, on_cuda=bool(self.host.torch.cuda))
            if reached or (reached is None and not for_sure):
                rows.append(("where", f"{file}:{number}: {text[:200]}"))
        return rows


def release(version: str) -> tuple[int, ...]:
    """Major and minor."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
