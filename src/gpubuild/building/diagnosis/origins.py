"""Where a flag or a path came from: a line of the project's build files, or a variable."""

import re
from collections.abc import Mapping

from gpubuild.building.diagnosis.model import Row
from gpubuild.building.planning.plan import Plan
from gpubuild.building.sources.build_files import lines_matching

_MOST_LINES = 4
_LONGEST_LINE = 160
_BUILD_VARIABLE = re.compile(r".*(FLAGS|PATH|_DIR|_ROOT|_HOME|_ARGS)|LIBTORCH.*|CC|CXX|LD_PRELOAD")


def users_environ(plan: Plan) -> Mapping[str, str]:
    """The build's variables, without what gpubuild adds."""
    return {**plan.environ, **plan.settings.build_env}


def lines_with(plan: Plan, pattern: str) -> list[Row]:
    found = lines_matching(plan.project, re.compile(pattern))[:_MOST_LINES]
    return [("set in", f"{file}:{line}: {text[:_LONGEST_LINE]}") for file, line, text in found]


def variables_with(plan: Plan, pattern: str) -> list[str]:
    return sorted(
        name
        for name, value in users_environ(plan).items()
        if name != "PATH" and _BUILD_VARIABLE.fullmatch(name) and re.search(pattern, value)
    )


def origins(plan: Plan, pattern: str) -> list[Row]:
    """Variables are only named, as a value may hold a secret."""
    named = [("set in", f"the variable {name}") for name in variables_with(plan, pattern)]
    return [*lines_with(plan, pattern), *named]
