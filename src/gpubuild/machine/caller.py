"""Where gpubuild was called, and with which variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.machine.worktree import Worktree


@dataclass(frozen=True)
class Caller:
    worktree: Worktree
    called_from: Path
    """The folder in which the user stood. nox leaves it for the noxfile's."""
    environ: Mapping[str, str] = field(repr=False)


def seen_from(folder: Path, called_from: Path, argument: str) -> str:
    """An argument for a pytest that runs in `folder`. A test's path was typed in `called_from`."""
    path = argument.partition("::")[0]
    looks_like_path = "/" in path or path.endswith(".py")
    if looks_like_path and os.path.exists(called_from / path) and not os.path.exists(folder / path):
        return os.path.join(called_from, argument)
    return argument
