"""The settings: one model, filled from pyproject.toml files and GPUBUILD_* variables."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gpubuild import console
from gpubuild.errors import GpubuildError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    from gpubuild.store import Store

_PREFIX = "GPUBUILD_"
_NO = ("", "0", "false", "no", "off")
_YES = ("1", "true", "yes", "on")

# A reader takes a value as it was written, and the folder that relative paths start from.
# It raises ValueError with the kind of value that it expected.
_Reader = Callable[[object, Path], object]


def _text(value: object, _: Path) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("a string")
    return str(value).strip()


def _path(value: object, base: Path) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(_text(value, base))))


def _program(value: object, base: Path) -> Path:
    """A path, or a bare name that is looked up on PATH."""
    path, text = _path(value, base), _text(value, base)
    return path if os.sep in text or path.exists() else Path(text)


def _words(value: object, base: Path) -> tuple[str, ...]:
    if isinstance(value, str):
        # A comma in `numpy>=1,<3` or in `pkg[a,b]` does not start a new word.
        value = (
            _toml_value(value) if value[:1] == "[" else re.split(r",(?!\s*[<>=!~]|[^[]*])", value)
        )
    try:
        words = [_text(word, base) for word in (value if isinstance(value, list) else [value])]
    except ValueError:
        raise ValueError("a list of strings") from None
    return tuple(filter(None, words))


def _entries(value: object, base: Path) -> tuple[str, ...]:
    """Commas and lines separate them, but not the commas in a C++ signature's brackets."""
    if not isinstance(value, str) or value[:1] == "[":
        return _words(value, base)
    entries, depth = [""], 0
    for character in value:
        depth += (character in "<(") - (character in ">)")
        if character == "\n" or (character == "," and depth <= 0):
            entries.append("")
        else:
            entries[-1] += character
    return _words(entries, base)


def _flag(value: object, _: Path) -> bool:
    if str(value).lower() not in (*_YES, *_NO):
        raise ValueError("true or false")
    return str(value).lower() in _YES


def _count(value: object, _: Path) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        raise ValueError("a whole number, 1 or more")
    return int(str(value))


def _size(value: object, _: Path) -> int:
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?b?)?", str(value).strip().lower())
    if size is None or not (size[2] or float(size[1]) == 0):
        raise ValueError('a size with its unit, as in "20G", or 0')
    return int(float(size[1]) * 1024 ** ("kmgt".index(size[2] or "k") + 1))


def _gpu_mode(value: object, _: Path) -> str:
    if str(value).strip().lower() not in ("real", "mock", "auto"):
        raise ValueError("real, mock or auto")
    return str(value).strip().lower()


def _variables(value: object, base: Path) -> dict[str, str]:
    expected = ValueError('a table of variables, as in { BUILD_OPS = "1" }, or NAME=value words')
    if isinstance(value, str) and value[:1] == "{":
        value = _toml_value(value)
    if not isinstance(value, dict):
        words = _words(value, base)
        if not all("=" in word for word in words):
            raise expected
        value = dict(word.split("=", 1) for word in words)
    if not all(re.fullmatch(r"\w+", name) for name in value):
        raise expected
    return {name: _text(int(v) if isinstance(v, bool) else v, base) for name, v in value.items()}


def _toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raise ValueError("valid TOML") from None


def _key(key: str, read: _Reader) -> dict[str, object]:
    return {"key": key, "read": read}


@dataclass(frozen=True)
class Settings:
    """docs/settings.md describes each of these."""

    project: Path = field(metadata=_key("project", _path))
    cache_dir: Path = field(metadata=_key("cache-dir", _path))
    gpu: Literal["real", "mock", "auto"] = field(metadata=_key("gpu", _gpu_mode))
    host: Path | None = field(default=None, metadata=_key("host", _program))
    torch: str | None = field(default=None, metadata=_key("torch", _text))
    cache_bytes: int = field(default=10 * 2**30, metadata=_key("cache-size", _size))
    mock_gpus: tuple[str, ...] = field(default=("h100", "h100"), metadata=_key("mock.gpus", _words))
    mock_suppress: tuple[str, ...] = field(default=(), metadata=_key("mock.suppress", _entries))
    mock_timeout: int = field(default=30, metadata=_key("mock.timeout", _count))
    archs: tuple[str, ...] = field(default=(), metadata=_key("build.archs", _words))
    cuda: bool | None = field(default=None, metadata=_key("build.cuda", _flag))
    jobs: int | None = field(default=None, metadata=_key("build.jobs", _count))
    shortcuts: bool = field(default=True, metadata=_key("build.shortcuts", _flag))
    build_env: dict[str, str] = field(default_factory=dict, metadata=_key("build.env", _variables))
    cargo_install: tuple[str, ...] = field(default=(), metadata=_key("build.cargo-install", _words))
    test_requirements: tuple[str, ...] | None = field(
        default=None, metadata=_key("test.requirements", _words)
    )

    @property
    def store(self) -> "Store":
        from gpubuild.store import Store  # It needs fcntl, and Windows must get a clear error.

        return Store(self.cache_dir, self.cache_bytes)


_FIELDS = {entry.metadata["key"]: entry for entry in fields(Settings)}
KEYS = tuple(_FIELDS)


def variable_for(key: str) -> str:
    return _PREFIX + re.sub(r"[.-]", "_", key).upper()


def in_ci(environ: Mapping[str, str]) -> bool:
    return environ.get("CI", "").lower() not in _NO


def load_settings(root: Path, environ: Mapping[str, str]) -> Settings:
    """Variables win over the root's pyproject.toml, which wins over the project's own."""
    import platformdirs

    layers = [_from_file(root), _from_variables(environ)]
    settings = Settings(
        project=root,
        cache_dir=platformdirs.user_cache_path("gpubuild"),
        gpu="real" if in_ci(environ) or environ.get("SLURM_JOB_ID") else "auto",
    )
    project = (layers[0] | layers[1]).get("project", root)
    if not project.is_dir():
        raise GpubuildError(
            f"the project folder {project} does not exist", fix="correct the `project` setting"
        )
    if project != root:
        layers.insert(0, _from_file(project))
    for layer in layers:
        merged_env = settings.build_env | layer.get("build_env", {})
        settings = replace(settings, **layer | {"build_env": merged_env, "project": project})
    return replace(settings, build_env=_extending(settings.build_env, environ))


def _extending(variables: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """In PATH = "/opt/bin:$PATH", put in the inherited value. Any other `$` stays text."""
    return {
        name: environ.get(name, "").join(re.split(rf"\${name}\b|\$\{{{name}}}", value))
        for name, value in variables.items()
    }


def read_pyproject(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GpubuildError(
            f"cannot read {file}: {error}", fix="make it valid TOML, saved as UTF-8"
        ) from error


def _from_file(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    values = {}
    tools = read_pyproject(folder).get("tool")
    for key, value in _flatten(tools if isinstance(tools, dict) else {}, prefix=""):
        if key.partition(".")[0] != "gpubuild":
            continue
        key = key.removeprefix("gpubuild.")
        if key not in _FIELDS:
            raise GpubuildError(
                f"{file} has an unknown setting `{key}` in [tool.gpubuild]",
                fix=_suggestion(key, KEYS),
            )
        values[_FIELDS[key].name] = _read(key, value, folder, f"`{key}` in {file}")
    return values


def _flatten(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + name.lower().replace("_", "-")
        if isinstance(value, dict) and key.removeprefix("gpubuild.") not in _FIELDS:
            yield from _flatten(value, f"{key}.")
        else:
            yield key, value


def _from_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    keys = {variable_for(key): key for key in KEYS}
    values = {}
    for name, value in environ.items():
        if name in keys and value.strip():
            values[_FIELDS[keys[name]].name] = _read(keys[name], value.strip(), Path.cwd(), name)
        elif name.startswith(_PREFIX) and name not in keys:
            console.warn(f"{name} is not a setting, and has no effect: {_suggestion(name, keys)}")
    return values


def _read(key: str, value: object, base: Path, source: str) -> object:
    try:
        return _FIELDS[key].metadata["read"](value, base)
    except ValueError as error:
        raise GpubuildError(f"{source} cannot be {value!r}", fix=f"make it {error}") from error


def _suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"did you mean `{close[0]}`?" if close else f"the settings are {', '.join(known)}"
