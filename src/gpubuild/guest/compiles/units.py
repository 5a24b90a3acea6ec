"""The record of each object file: how it was made, and from what."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from gpubuild.base import cache, files
from gpubuild.base.state import load_state, save_state

_FORMAT = 1

COMPILED_PREFIX = "gpubuild compiled: "
"""Starts the line that the launcher prints for a file: seconds, the shortcut or "-", the name."""

COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH"),
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "PTXAS_FLAGS", "CUDAFE_FLAGS"),
    *("HIPCC_COMPILE_FLAGS_APPEND", "SOURCE_DATE_EPOCH"),
)
"""Variables that change what a compiler makes without showing in its command line."""


@dataclass(frozen=True)
class Unit:
    """Paths are absolute."""

    cwd: str
    command: list[str]
    variables: dict[str, str]
    source: str
    output: str
    files: dict[str, list[str]]
    """The object and all that went into it -> its signature, and its digest if it is the user's."""
    seconds: float
    shortcut: str

    @property
    def inputs(self) -> set[str]:
        return self.files.keys() - {self.output}

    def is_current(self) -> bool:
        return all(
            files.signature(path) == signature or (digest and files.file_digest(path) == digest)
            for path, (signature, digest) in self.files.items()
        )

    def save(self, objects: Path) -> None:
        save_state(record_of(objects, self.output), _FORMAT, asdict(self))


def compiler_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in COMPILER_VARIABLES if name in environ}


def describe_files(paths: Iterable[str], worktree: str, started_ns: int) -> dict[str, list[str]]:
    """A file that changed after `started_ns` gets a signature that nothing can match."""
    described = {}
    for path in sorted(paths):
        digest = files.file_digest(path) if path.startswith(os.path.join(worktree, "")) else None
        signature = files.signature(path)
        settled = signature is not None and os.stat(path).st_ctime_ns < started_ns
        described[path] = [signature or "", digest or ""] if settled else ["", ""]
    return described


def record_of(objects: Path, output: str) -> Path:
    return objects / "units" / f"{cache.digest(output)}.json"


def load_unit(record: Path) -> Unit | None:
    state = load_state(record, _FORMAT)
    return None if state is None else Unit(**state)


def load_units(objects: Path) -> Iterable[Unit]:
    """One at a time, as a large project's would not all fit in memory."""
    return filter(None, map(load_unit, sorted(objects.glob("units/[!.]*.json"))))
