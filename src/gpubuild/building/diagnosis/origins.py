"""Where a flag or a path came from: a line of the project's build files, or a variable."""

import re
from collections.abc import Mapping

from gpubuild.building.diagnosis.model import Row
from gpubuild.building.sources.build_files import lines_matching
from gpubuild.building.sources.project import Project

_MOST_LINES = 4
_LONGEST_LINE = 160
_BUILD_VARIABLE = re.compile(r".*(FLAGS|PATH|_DIR|_ROOT|_HOME|_ARGS)|LIBTORCH.*|CC|CXX|LD_PRELOAD")


def lines_with(project: Project, pattern: str) -> list[Row]:
    found = lines_matching(project, re.compile(pattern))[:_MOST_LINES]
    return [("set in", f"{file}:{line}: {text[:_LONGEST_LINE]}") for file, line, text in found]


def variables_with(environ: Mapping[str, str], pattern: str) -> list[str]:
    return sorted(
        name
        for name, value in environ.items()
        if name != "PATH" and _BUILD_VARIABLE.fullmatch(name) and re.search(pattern, value)
    )


def origins(project: Project, environ: Mapping[str, str], pattern: str) -> list[Row]:
    """Variables are only named, as a value may hold a secret."""
    named = [("set in", f"the variable {name}") for name in variables_with(environ, pattern)]
    return [*lines_with(project, pattern), *named]
