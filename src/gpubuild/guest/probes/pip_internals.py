"""Runs gpubuild's pip or pip-tools on another Python, and tells as data what they only print.

    python pip_internals.py pip|piptools TOOLS FAILURE_FILE ARGUMENT...
    python pip_internals.py config

TOOLS is a folder of links to those packages. They work for the Python that they run on.
"""

import importlib
import json
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Conflict(NamedTuple):
    """One of the dependencies that could not be met together."""

    asker: str
    asker_version: str
    requirement: str


class Failure(NamedTuple):
    in_build: bool = False
    """A source package could not be built, or could not tell its metadata."""
    is_unresolvable: bool = False
    conflicts: tuple[Conflict, ...] = ()


def read_failure(file: str | os.PathLike[str]) -> Failure:
    """With no file, it failed in a way that another attempt would not mend."""
    if not os.path.exists(file):
        return Failure()
    with open(file, encoding="utf-8") as saved:
        in_build, is_unresolvable, conflicts = json.load(saved)
    return Failure(in_build, is_unresolvable, tuple(Conflict(*each) for each in conflicts))


@contextmanager
def _noting_failure(file: str) -> Iterator[None]:
    from pip._internal import exceptions
    from pip._vendor.resolvelib import ResolutionImpossible

    of_builds = (
        exceptions.BuildDependencyInstallError,
        exceptions.FailedToPrepareCandidate,
        exceptions.InstallationSubprocessError,
        exceptions.MetadataGenerationFailed,
        exceptions.InstallWheelBuildError,
    )
    try:
        yield
    except exceptions.PipError as error:
        failure = Failure(in_build=isinstance(error, of_builds))
        if isinstance(error.__cause__, ResolutionImpossible):
            failure = Failure(is_unresolvable=True, conflicts=tuple(_conflicts(error.__cause__)))
        with open(file, "w", encoding="utf-8") as saved:
            json.dump(failure, saved)
        raise


def _conflicts(impossible: Any) -> Iterator[Conflict]:
    for requirement, asker in impossible.causes:
        _, by_version = requirement.get_candidate_lookup()
        if asker and by_version:
            need = f"{requirement.project_name}{by_version.specifier}"
            yield Conflict(asker.project_name, str(asker.version), need)


def _run(tool: str, failure_file: str) -> None:
    if tool == "pip":
        from pip._internal.commands.install import InstallCommand

        # pip catches the exception itself, just outside this method.
        noting = _noting_failure(failure_file)
        InstallCommand.run = noting(InstallCommand.run)  # type: ignore[method-assign]
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    else:
        if sys.version_info < (3, 11):  # A gpubuild on a newer Python has no tomli to lend.
            sys.modules["tomli"] = importlib.import_module("pip._vendor.tomli")
        with _noting_failure(failure_file):
            runpy.run_module("piptools", run_name="__main__")


def _print_configuration() -> None:
    """`pip config list` is in the order of the files' names, which is not the order they win in."""
    from pip._internal.configuration import Configuration
    from pip._internal.exceptions import ConfigurationError

    configuration = Configuration(isolated=False)
    try:
        configuration.load()
    except ConfigurationError as error:
        sys.exit(str(error))
    merged = {key: value for _, file in configuration.items() for key, value in file.items()}
    print("\n" + json.dumps(merged))


if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    if sys.argv[1] == "config":
        _print_configuration()
    else:
        tool, tools, failure_file = sys.argv[1:4]
        del sys.argv[1:4]
        sys.path.insert(0, tools)
        sys.pycache_prefix = None  # Nothing is written, and the tools' bytecode is beside them.
        os.dup2(1, 2)  # pip tells of a conflict on both, and their order matters.
        _run(tool, failure_file)
