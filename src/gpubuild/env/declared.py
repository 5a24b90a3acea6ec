"""Where a project says what it needs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from gpubuild.env.requirement_files import (
    Requirements,
    Wanted,
    parse_requirement,
    read_file,
    read_line,
)
from gpubuild.errors import GpubuildError

_TEST_NAMES = ("test", "tests", "testing")
_RUNNER = ("pytest>=7", "pytest-xdist>=3")
_TORCH_TESTING = ("expecttest", "numpy")  # torch.testing._internal needs these, undeclared.
_BASE_FILES = ("requirements.txt", "requirements-build.txt", "requirements/build.txt")
_FILE_PATTERNS = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)


def listed(texts: Iterable[object], source: str) -> Requirements:
    return Requirements([parse_requirement(text, source) for text in texts])


def before_build(
    project: Path,
    pyproject: Mapping[str, Any],
    named: Sequence[str] | None,
    *,
    uses_torch_testing: bool,
    environ: Mapping[str, str],
) -> tuple[Requirements, Requirements]:
    """What can be known without running the backend: to install before the build, and after it.

    A test requirement may depend on the project, and pip can be kept from fetching a release of
    the project only once its name is known.
    """
    metadata, groups = pyproject.get("project", {}), pyproject.get("dependency-groups", {})
    early = listed([*_RUNNER, *(_TORCH_TESTING if uses_torch_testing else ())], "gpubuild")
    early += listed(metadata.get("dependencies", ()), "pyproject.toml")
    late = _test_groups(groups)
    if named is None:
        has_test_list = not {*metadata.get("optional-dependencies", ()), *groups}.isdisjoint(
            _TEST_NAMES
        )
        for file in _existing(project, _BASE_FILES):
            early += read_file(file, project, environ).scoped()
        for file in _test_files(project, has_test_list=has_test_list):
            late += read_file(file, project, environ).scoped()
    lines = Requirements()
    for entry in named or ():
        if entry.endswith((".txt", ".in")) and not entry.startswith("-"):
            early += read_file(project / entry, project, environ).scoped()
        else:
            lines += read_line(entry, project / "pyproject.toml", project, environ)
    early += lines.scoped()
    if "name" not in metadata:
        return early, late
    early += late
    early.project_extras |= extras_asked_of(metadata["name"], early)
    return early, Requirements()


def extras_asked_of(name: str, requirements: Requirements) -> set[str]:
    asking = (
        entry.parsed for entry in requirements.wanted if entry.name == canonicalize_name(name)
    )
    return {extra for parsed in asking if parsed for extra in parsed.extras}


def of_built_project(
    name: str, requires: Sequence[str], extras: set[str], markers: Mapping[str, str]
) -> Requirements:
    """The project's dependencies, with those of its test extra and of `extras`."""
    own_name = canonicalize_name(name)
    entries = listed(requires, name).wanted
    chosen: dict[str, Wanted] = {}
    pending = {"", *_TEST_NAMES, *extras}
    done: set[str] = set()
    while pending := pending - done:
        extra = min(pending)
        done.add(extra)
        for entry in entries:
            if entry.parsed is None or not entry.applies(markers, extra):
                continue
            if entry.name == own_name:
                pending |= entry.parsed.extras
            else:
                plain = parse_requirement(entry.text, entry.source).parsed
                assert plain is not None
                plain.marker = None
                chosen[str(plain)] = Wanted(str(plain), entry.source, plain)
    return Requirements(list(chosen.values()))


def _existing(project: Path, names: Iterable[str]) -> list[Path]:
    return [project / name for name in names if (project / name).is_file()]


def _test_files(project: Path, *, has_test_list: bool) -> list[Path]:
    files = _existing(
        project, (form.format(name) for name in _TEST_NAMES for form in _FILE_PATTERNS)
    )
    if files or has_test_list:
        return files
    return _existing(project, (form.format("dev") for form in _FILE_PATTERNS))


def _test_groups(groups: Mapping[str, Any]) -> Requirements:
    names = [name for name in groups if name.lower() in _TEST_NAMES]
    if not names:
        return Requirements()
    import dependency_groups

    try:
        return listed(dependency_groups.resolve(groups, *names), "pyproject.toml")
    except (LookupError, TypeError, ValueError) as error:
        raise GpubuildError(
            f"cannot read [dependency-groups] in pyproject.toml: {error}",
            fix="make each group a list of requirements and `{include-group = ...}` tables",
        ) from error
