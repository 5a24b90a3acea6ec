"""The headers that the project's own sources include."""

import re

from gpubuild.base.source_tree import HEADER_SUFFIXES
from gpubuild.building.sources.build_files import text_of
from gpubuild.building.sources.project import Project

_C_FAMILY = (*HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_ENOUGH_FOR_INCLUDES = 1 << 14
_FOR_ROCM = re.compile(r"(?i)(?<![a-z])(hip|rocm)(?![a-z])")


def headers_included(project: Project, *, on_rocm: bool) -> dict[str, str]:
    """Each header, with the first source that names it."""
    return {
        header: name
        for name in reversed(project.own_files)
        if name.endswith(_C_FAMILY) and (on_rocm or not _FOR_ROCM.search(name))
        for header in _INCLUDE.findall(text_of(project.folder / name, _ENOUGH_FOR_INCLUDES))
    }
