"""The settings: one model, filled from pyproject.toml files and GPUBUILD_* variables."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gpubuild import console, values
from gpubuild.errors import GpubuildError
from gpubuild.service_settings import Service, read_services

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    from gpubuild.store import Store

IMAGE_VARIABLE = "_GPUBUILD_IMAGE"
"""Inside a container, its image's name and id."""

_PREFIX = "GPUBUILD_"
_MERGED_TABLES = ("build_env", "test_env", "gpu_env")
_ROOT_MARKS = ("noxfile.py", "pyproject.toml", "setup.py", ".git")


def _key(key: str, read: values.Reader) -> dict[str, object]:
    return {"key": key, "read": read}


@dataclass(frozen=True)
class Settings:
    """docs/settings.md describes each of these."""

    project: Path = field(metadata=_key("project", values.read_path))
    cache_dir: Path = field(metadata=_key("cache-dir", values.read_path))
    gpu: Literal["real", "mock", "auto"] = field(
        metadata=_key("gpu", values.one_of("real", "mock", "auto"))
    )
    host: Path | None = field(default=None, metadata=_key("host", values.read_program))
    torch: str | None = field(default=None, metadata=_key("torch", values.read_text))
    matrix: tuple[str, ...] = field(default=(), metadata=_key("matrix", values.read_words))
    cache_bytes: int = field(default=10 * 2**30, metadata=_key("cache-size", values.read_size))
    mock_gpus: tuple[str, ...] = field(
        default=("h100", "h100"), metadata=_key("mock.gpus", values.read_words)
    )
    mock_suppress: tuple[str, ...] = field(
        default=(), metadata=_key("mock.suppress", values.read_entries)
    )
    mock_timeout: int = field(default=30, metadata=_key("mock.timeout", values.read_count))
    archs: tuple[str, ...] = field(default=(), metadata=_key("build.archs", values.read_words))
    cuda: bool | None = field(default=None, metadata=_key("build.cuda", values.read_flag))
    jobs: int | None = field(default=None, metadata=_key("build.jobs", values.read_count))
    shortcuts: bool = field(default=True, metadata=_key("build.shortcuts", values.read_flag))
    build_env: dict[str, str] = field(
        default_factory=dict, metadata=_key("build.env", values.read_variables)
    )
    needs: tuple[str, ...] = field(default=(), metadata=_key("build.needs", values.read_words))
    cargo_install: tuple[str, ...] = field(
        default=(), metadata=_key("build.cargo-install", values.read_words)
    )
    test_requirements: tuple[str, ...] | None = field(
        default=None, metadata=_key("test.requirements", values.read_words)
    )
    test_args: tuple[str, ...] = field(
        default=(), metadata=_key("test.args", values.read_arguments)
    )
    test_env: dict[str, str] = field(
        default_factory=dict, metadata=_key("test.env", values.read_variables)
    )
    gpu_env: dict[str, str] = field(
        default_factory=dict, metadata=_key("test.gpu-env", values.read_variables)
    )
    gpu_memory: int = field(default=2 * 2**30, metadata=_key("test.gpu-memory", values.read_size))
    devices: tuple[str, ...] = field(default=(), metadata=_key("test.devices", values.read_words))
    timeout: float = field(default=1800, metadata=_key("test.timeout", values.read_seconds))
    retries: int = field(default=0, metadata=_key("test.retries", values.read_whole_number))
    alone: tuple[str, ...] = field(default=(), metadata=_key("test.alone", values.read_words))
    scripts: tuple[str, ...] = field(default=(), metadata=_key("test.scripts", values.read_words))
    every_shard: bool = field(default=False, metadata=_key("test.every-shard", values.read_flag))
    services: tuple[Service, ...] = field(default=(), metadata=_key("services", read_services))
    seed: int | None = field(default=None, metadata=_key("test.seed", values.read_whole_number))
    launcher: str = field(
        default="local", metadata=_key("launcher", values.one_of("local", "slurm"))
    )
    slurm_shards: int = field(default=1, metadata=_key("slurm.shards", values.read_count))
    slurm_gres: str = field(default="gpu:1", metadata=_key("slurm.gres", values.read_text))
    slurm_time: str = field(default="60", metadata=_key("slurm.time", values.read_text))
    slurm_partition: str = field(default="", metadata=_key("slurm.partition", values.read_text))
    slurm_account: str = field(default="", metadata=_key("slurm.account", values.read_text))
    slurm_qos: str = field(default="", metadata=_key("slurm.qos", values.read_text))
    slurm_args: tuple[str, ...] = field(
        default=(), metadata=_key("slurm.args", values.read_arguments)
    )
    slurm_build: str = field(
        default="auto", metadata=_key("slurm.build", values.one_of("auto", "here", "job"))
    )
    slurm_requeues: int = field(
        default=2, metadata=_key("slurm.requeues", values.read_whole_number)
    )
    image: str = field(default="", metadata=_key("container.image", values.read_image))
    engine: str = field(
        default="auto", metadata=_key("container.engine", values.one_of("auto", "docker", "podman"))
    )
    container_env: tuple[str, ...] = field(
        default=(), metadata=_key("container.env", values.read_names)
    )
    container_args: tuple[str, ...] = field(
        default=(), metadata=_key("container.args", values.read_arguments)
    )
    shm_bytes: int = field(default=8 * 2**30, metadata=_key("container.shm-size", values.read_size))

    @property
    def store(self) -> "Store":
        from gpubuild.store import Store  # It needs fcntl, and Windows must get a clear error.

        return Store(self.cache_dir, self.cache_bytes)


_FIELDS = {entry.metadata["key"]: entry for entry in fields(Settings)}
KEYS = tuple(_FIELDS)


def variable_for(key: str) -> str:
    return _PREFIX + re.sub(r"[.-]", "_", key).upper()


def unknown_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that look like settings and are not, each with a hint."""
    known = [variable_for(key) for key in KEYS]
    return {
        name: values.suggestion(name, known)
        for name in environ
        if name.startswith(_PREFIX) and name not in known
    }


def root_above(here: Path) -> Path:
    """The worktree that the `gpubuild` command works on, when it is called from `here`."""
    for folder in (here, *here.parents):
        if any((folder / name).exists() for name in _ROOT_MARKS):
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
    if not project.is_dir():
        raise GpubuildError(
            f"the project folder {project} does not exist", fix="correct the `project` setting"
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
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GpubuildError(
            f"cannot read {file}: {error}", fix="make it valid TOML, saved as UTF-8"
        ) from error


def settings_from_file(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    found = {}
    tools = read_pyproject(folder).get("tool")
    for key, value in _flatten(tools if isinstance(tools, dict) else {}, prefix=""):
        if key.partition(".")[0] != "gpubuild":
            continue
        key = key.removeprefix("gpubuild.")
        if key not in _FIELDS:
            raise GpubuildError(
                f"{file} has an unknown setting `{key}` in [tool.gpubuild]",
                fix=values.suggestion(key, KEYS),
            )
        found[_FIELDS[key].name] = _read(key, value, folder, f"`{key}` in {file}")
    return found


def _flatten(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + name.lower().replace("_", "-")
        if isinstance(value, dict) and key.removeprefix("gpubuild.") not in _FIELDS:
            yield from _flatten(value, f"{key}.")
        else:
            yield key, value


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
    try:
        return _FIELDS[key].metadata["read"](value, base)
    except values.BadPart as error:
        raise GpubuildError(f"{source} {error.problem}", fix=error.fix) from error
    except ValueError as error:
        raise GpubuildError(f"{source} cannot be {value!r}", fix=f"make it {error}") from error
