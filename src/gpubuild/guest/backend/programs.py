"""What can be known about the inputs of a program that a build starts."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from gpubuild.base.source_tree import NATIVE_SUFFIXES

# Their inputs are known from depfiles or from their arguments, or they read no sources.
_UNDERSTOOD = re.compile(
    r"([\w.]+-)*(cc|c\+\+|gcc|g\+\+|clang(\+\+)?|ld|ar|strip|ranlib)(-[\d.]+)?"
    r"|nvcc|hipcc|hipconfig|s?ccache|ninja|cargo|rustc|which|uname|ldconfig|ldd|nvidia-smi"
)
_GIT_QUERIES = frozenset(
    ("rev-parse", "describe", "log", "show", "rev-list", "status", "diff", "symbolic-ref")
)
# What these bring in or list is then read as any other file is.
_GIT_HARMLESS = frozenset(("submodule", "version", "ls-files", "archive"))
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree")


def is_git_query(command: Sequence[str]) -> bool:
    """Whether this only asks git something, so that it can be asked again."""
    return _git_subcommand(command) in _GIT_QUERIES


def is_understood(command: Sequence[str]) -> bool:
    if os.path.basename(command[0]) == "git":
        return _git_subcommand(command) in {*_GIT_QUERIES, *_GIT_HARMLESS, ""}
    return bool(_UNDERSTOOD.fullmatch(os.path.basename(command[0])))


def compiles(command: Sequence[str], named: Sequence[str]) -> bool:
    """Whether an understood program compiles. Past the launcher, nothing tells its headers."""
    program = os.path.basename(command[0])
    if program == "ninja":
        return "--version" not in command
    return program != "git" and any(file.endswith(NATIVE_SUFFIXES) for file in named)


def files_named(command: Sequence[str], cwd: str) -> Iterator[str]:
    """The files among a command's arguments, as in -Wl,--version-script=x or -Lfolder -lname."""
    words = [part for word in command[1:] for part in {word, *re.split("[=,]", word)}]
    folders = [word[2:] for word in words if word.startswith("-L")]
    names = [word[2:] for word in words if word.startswith("-l")]
    archives = [f"{folder}/lib{name}.a" for folder in folders for name in names]
    for word in [*words, *archives]:
        path = os.path.join(cwd, word.removeprefix("@"))
        if os.path.isfile(path):
            yield path


def _git_subcommand(command: Sequence[str]) -> str | None:
    if os.path.basename(command[0]) != "git":
        return None
    for before, word in pairwise(command):
        if not word.startswith("-") and before not in _GIT_OPTIONS_WITH_VALUE:
            return word
    return ""
