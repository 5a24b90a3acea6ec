"""What the project says that it needs: a version of Python, programs, headers and libraries."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpubuild.base.source_tree import HEADER_SUFFIXES
from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.search_paths import SearchPaths
from gpubuild.building.sources.project import Project

_LIBRARY = re.compile(r"lib[^/]*\.(so(\.[\d.]+)?|a)")


def python_version(project: Project, version: str) -> Iterator[Finding]:
    wanted = project.pyproject.get("project", {}).get("requires-python", "")
    with suppress(InvalidSpecifier):  # The backend reports that.
        if not SpecifierSet(str(wanted)).contains(version):
            yield Finding(
                Level.LIKELY,
                f"the project requires Python {wanted}, and the host's is {version}",
                "set `host` to such a Python that has torch",
            )


def declared(
    needs: Sequence[str], project: Path, paths: SearchPaths, environ: Mapping[str, str]
) -> Iterator[Finding]:
    for need in needs:
        if need.endswith(HEADER_SUFFIXES):
            kind, variable, found = "header", "CPATH", paths.has_header(need)
        elif _LIBRARY.fullmatch(need):
            kind, variable = "library", "LIBRARY_PATH"
            found = paths.has_library(need)
        elif need == "libclang":
            kind, variable, found = "library", "LIBCLANG_PATH", paths.has_libclang()
        else:
            program = str(project / need) if os.sep in need else need
            kind, variable = "program", "PATH"
            found = bool(shutil.which(program, path=environ["PATH"]))
        if not found:
            details = [("from", "the `build.needs` setting")]
            if kind == "program" and re.search(r"^lib|^-|[<>=\s]", need):
                details.append(("write", "a file's name, as in protoc, zlib.h or libz.so"))
            yield Finding(
                Level.FATAL,
                f"the project needs the {kind} {need}, which was not found",
                f"install it (conda needs no root), or add its folder to {variable}",
                details,
            )
