"""Fills the settings from pyproject.toml files and GPUBUILD_* variables."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from gpubuild.base import console, input_files
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings import hints, values
from gpubuild.base.settings.model import Settings

IMAGE_VARIABLE = "_GPUBUILD_IMAGE"
"""Inside a container, its image's name and id."""
ENTRY_VARIABLE = "_GPUBUILD_ENTRY"
"""The name of the matrix's entry that a session is for."""

_PREFIX = "GPUBUILD_"
_MERGED_TABLES = ("build_env", "test_env", "gpu_env")
_ROOT_MARKS = ("noxfile.py", "pyproject.toml", "setup.py", ".git")


_FIELDS = {entry.metadata["key"]: entry for entry in fields(Settings)}
KEYS = tuple(_FIELDS)


def variable_for(key: str) -> str:
    return _PREFIX + re.sub(r"[.-]", "_", key).upper()


def unknown_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that look like settings and are not, each with a hint."""
    known = [variable_for(key) for key in KEYS]
    return {
        name: hints.for_variable(name, known)
        for name in environ
        if (name.startswith(_PREFIX) or name.upper() in known) and name not in known
    }


def root_above(here: Path) -> Path:
    """The worktree that the `gpubuild` command works on, when it is called from `here`."""
    for folder in (here, *here.parents):
        if any(os.path.exists(folder / name) for name in _ROOT_MARKS):
            return folder
    return here


def in_ci(environ: Mapping[str, str]) -> bool:
    return environ.get("CI", "").lower() not in values.NO


def load_settings(root: Path, environ: Mapping[str, str]) -> Settings:
    """Variables win over the root's pyproject.toml, which wins over the project's own."""
    import platformdirs

    layers = [settings_from_file(root), settings_from_variables(environ)]
    settings = Settings(
        project=root,
        cache_dir=platformdirs.user_cache_path("gpubuild"),
        gpu="real" if in_ci(environ) or environ.get("SLURM_JOB_ID") else "auto",
    )
    project = (layers[0] | layers[1]).get("project", root)
    if not os.path.isdir(project):
        problem = "is a file" if os.path.isfile(project) else "does not exist"
        raise GpubuildError(
            f"the project folder {project} {problem}", fix="correct the `project` setting"
        )
    if project != root:
        layers.insert(0, settings_from_file(project))
    for layer in layers:
        merged = {name: getattr(settings, name) | layer.get(name, {}) for name in _MERGED_TABLES}
        settings = replace(settings, **layer | merged | {"project": project})
    if environ.get(IMAGE_VARIABLE):  # Both have done their work.
        settings = replace(settings, image="", launcher="local")
    return replace(settings, build_env=extending(settings.build_env, environ))


def extending(variables: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """In PATH = "/opt/bin:$PATH", put in the inherited value. Any other `$` stays text."""
    return {
        name: environ.get(name, "").join(re.split(rf"\${name}\b|\$\{{{name}}}", value))
        for name, value in variables.items()
    }


def read_pyproject(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    if not os.path.lexists(file):
        return {}
    text = re.sub(
        r"\r\n?", "\n", input_files.read_text(file, "the file", input_files.MAX_TOML_BYTES)
    )
    try:
        return input_files.parse_toml(text)
    except ValueError as error:
        raise GpubuildError(
            f"cannot read the file {file}: {error}", fix=hints.for_toml(text, error)
        ) from error


def settings_from_file(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    found, spellings = {}, values.Spellings(f"in {file}")
    for table in _own_tables(read_pyproject(folder), file):
        for written, value in _flatten(table):
            key = values.plain_key(written)
            if key not in _FIELDS:
                raise GpubuildError(
                    f"{file} has an unknown setting `{key}` in [tool.gpubuild]",
                    fix=hints.for_key(key, KEYS),
                )
            spellings.note(written, value)
            if value != "" or _FIELDS[key].metadata["read"] not in values.PATH_READERS:
                found[_FIELDS[key].name] = _read(key, value, folder, f"`{key}` in {file}")
    return found


def _own_tables(pyproject: Mapping[str, Any], file: Path) -> Iterator[Mapping[str, object]]:
    """What only looks like [tool.gpubuild] gets a warning, as it may be another tool's."""
    for top, content in pyproject.items():
        if hints.resembles(top.lower().removeprefix("tool"), "gpubuild"):
            _warn_of_table(f'"{top}"' if "." in top else top, file)
        for name, table in content.items() if isinstance(content, dict) else ():
            first, _, rest = name.lower().partition(".")
            if (top, first) != ("tool", "gpubuild"):
                if top.lower() in ("tool", "tools") and hints.resembles(name, "gpubuild"):
                    _warn_of_table(f"{top}.{name}", file)
            elif rest:
                yield {rest: table}
            elif isinstance(table, dict):
                yield table
            else:
                raise GpubuildError(
                    f"`tool.{name}` in {file} is not a table",
                    fix="put the settings below the line [tool.gpubuild], with single brackets",
                )


def _warn_of_table(name: str, file: Path) -> None:
    console.warn(f"[{name}] in {file} has no effect: did you mean [tool.gpubuild]?")


def _flatten(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict) and values.plain_key(prefix + name) not in _FIELDS:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def settings_from_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    keys = {variable_for(key): key for key in KEYS}
    for name, hint in unknown_variables(environ).items():
        console.warn(f"{name} is not a setting, and has no effect: {hint}")
    found = {}
    for name, value in environ.items():
        if name in keys and value.strip():
            found[_FIELDS[keys[name]].name] = _read(keys[name], value.strip(), Path.cwd(), name)
    return found


def _read(key: str, value: object, base: Path, source: str) -> object:
    reader = _FIELDS[key].metadata["read"]
    try:
        values.require_short(value)
        result = reader(value, base)
    except values.BadPart as error:
        elsewhere = error.unknown_key and hints.placed_elsewhere(error.unknown_key, KEYS)
        fix = (
            f"{error.fix}\nor move it to [tool.gpubuild], as {elsewhere}"
            if elsewhere
            else error.fix
        )
        raise GpubuildError(f"{source} {error.problem}", fix=fix) from error
    except ValueError as error:
        raise GpubuildError(
            f"{source} cannot be {hints.shown(value)}",
            details=hints.odd_character(value),
            fix=f"make it {error}",
        ) from error
    if doubt := values.doubt_about(value, reader):
        console.warn(f"{source} {doubt}")
    return result
