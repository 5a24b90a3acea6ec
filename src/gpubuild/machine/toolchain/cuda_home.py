"""CUDA_HOME, as people really type it. What it names is never swapped for another toolkit."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError

_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
_PADDING = " \t\r\n\"'"


def cuda_home_variable(environ: Mapping[str, str]) -> str | None:
    return next((name for name in _VARIABLES if environ.get(name, "").strip(_PADDING)), None)


def cuda_home(variable: str, environ: Mapping[str, str], fix: str) -> Path:
    """The folder with a bin/nvcc that the variable stands for."""
    typed = environ[variable]
    if _has_nvcc(plain := Path(os.path.expanduser(typed))):
        return plain.absolute()
    # `export CUDA_HOME=$CUDA_HOME:/usr/local/cuda` is a common line, and makes a list.
    entries = filter(None, (entry.strip(_PADDING) for entry in typed.split(os.pathsep)))
    folders = list({f.resolve(): f for f in (_folder(e, environ) for e in entries)}.values())
    if len(folders) > 1:
        raise GpubuildError(f"{variable} is {typed!r}, which names more than one folder", fix=fix)
    if not folders or not _has_nvcc(folders[0]):
        holder = next((p for folder in folders for p in folder.parents[:3] if _has_nvcc(p)), None)
        raise GpubuildError(
            f"{variable} is {typed!r}, which holds no working bin/nvcc",
            details=[("nearby", f"{holder} has one")] if holder else [],
            fix=fix,
        )
    console.warn(
        f"{variable} is {typed!r}, which is taken to mean {folders[0]}",
        fix="set it to just that folder, as other tools need",
    )
    return folders[0]


def _folder(entry: str, environ: Mapping[str, str]) -> Path:
    # YAML, .env files and single quotes leave variables as they were written.
    entry = re.sub(r"\$(\w+)|\$\{(\w+)}", lambda m: environ.get(m[1] or m[2], m[0]), entry)
    folder = Path(os.path.expanduser(entry)).absolute()
    if folder.name == "nvcc" and os.path.isfile(folder):
        folder = folder.parent
    return folder.parent if folder.name == "bin" else folder


def _has_nvcc(folder: Path) -> bool:
    return os.path.isfile(folder / "bin" / "nvcc")
