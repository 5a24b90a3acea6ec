"""Where a project says what it needs."""

import importlib.metadata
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
) -> Requirements:
    """All that can be known without running the backend. A setup.py may import any of it."""
    metadata = pyproject.get("project", {})
    result = listed([*_RUNNER, *(_TORCH_TESTING if uses_torch_testing else ())], "gpubuild")
    result += listed(metadata.get("dependencies", ()), "pyproject.toml")
    result += _test_groups(pyproject.get("dependency-groups", {}))
    if named is None:
        has_own = {
            *metadata.get("optional-dependencies", ()),
            *pyproject.get("dependency-groups", ()),
        }
        for file in _usual_files(project, has_test_list=not has_own.isdisjoint(_TEST_NAMES)):
            result += read_file(file, project, environ)
    for entry in named or ():
        if entry.endswith((".txt", ".in")) and not entry.startswith("-"):
            result += read_file(project / entry, project, environ)
        else:
            result += read_line(entry, project / "pyproject.toml", project, environ)
    own_name = canonicalize_name(metadata.get("name", ""))
    for itself in [wanted for wanted in result.wanted if wanted.name == own_name]:
        result.wanted.remove(itself)
        result.project_extras |= itself.parsed.extras if itself.parsed else set()
    return result


def from_metadata(
    distribution: importlib.metadata.Distribution, extras: set[str], markers: Mapping[str, str]
) -> Requirements:
    """The built project's dependencies, with those of its test extra and of `extras`."""
    own_name = canonicalize_name(distribution.name)
    entries = listed(distribution.requires or (), distribution.name).wanted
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


def _usual_files(project: Path, *, has_test_list: bool) -> list[Path]:
    def existing(names: Iterable[str]) -> list[Path]:
        return [project / name for name in names if (project / name).is_file()]

    for_tests = existing(pattern.format(name) for name in _TEST_NAMES for pattern in _FILE_PATTERNS)
    if not for_tests and not has_test_list:
        for_tests = existing(pattern.format("dev") for pattern in _FILE_PATTERNS)
    return existing(_BASE_FILES) + for_tests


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
