"""The C++ and Rust compilers."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.toolchain.tools import ask

GETTING_LIBCLANG = (
    "with no root: `conda create -p DIR -c conda-forge clangdev`, "
    "then set LIBCLANG_PATH=DIR/lib\nwith root: install libclang-dev or clang-devel"
)
QUIET_RUSTUP = {"RUSTUP_AUTO_INSTALL": "0", "RUST_BACKTRACE": "0"}
"""Or asking for cargo's version has rustup install a pinned toolchain."""


def cxx_command(environ: Mapping[str, str]) -> list[str]:
    try:
        command = shlex.split(environ.get("CXX", "")) or ["c++"]
    except ValueError as error:
        raise GpubuildError(f"cannot read CXX: {error}", fix="balance its quotes") from error
    if shutil.which(command[0], path=environ.get("PATH")) is None:
        raise GpubuildError(
            f"no C++ compiler: {command[0]} was not found",
            fix="install g++, or set CXX to a compiler",
        )
    return command


def version_of(
    command: Sequence[str], environ: Mapping[str, str], cwd: Path | None = None
) -> str | None:
    """The first line of `command --version`, or None if the tool is missing or does not work."""
    if shutil.which(command[0], path=environ.get("PATH")) is None:
        return None
    finished = ask([*command, "--version"], environ, cwd)
    return finished.stdout.strip().partition("\n")[0] if finished.ok else None


def missing_cargo(needed_by: str) -> GpubuildError:
    return GpubuildError(
        f"{needed_by} needs cargo, and no working cargo is on PATH",
        fix="install Rust from https://rustup.rs, which needs no root",
    )
