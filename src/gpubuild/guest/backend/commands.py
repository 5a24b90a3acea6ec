"""Putting the launcher in front of setuptools' compiles, and noting its links."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpubuild.base.files import file_digest
from gpubuild.guest.backend.cmake_folders import CMakeFolders
from gpubuild.guest.backend.protocol import Link, Observed
from gpubuild.guest.compiles.options import LAUNCHER
from gpubuild.guest.compiles.units import compiler_variables

_CACHES = ("ccache", "sccache")  # The launcher adds these itself, with what makes them safe.
_NINJA_COMPILER = re.compile(rf"^(cxx|nvcc) = (?:{LAUNCHER} |(?:\S*/)?s?ccache )*", re.MULTILINE)
_RULE_WITHOUT_DEPFILE = re.compile(r"^rule cuda_compile\n(?!(  .*\n)*  depfile =)", re.MULTILINE)


@dataclass(frozen=True)
class Compile:
    command: list[str]
    cwd: str
    environ: dict[str, str] | None


class Interceptor:
    """At the level of Popen, which no version of setuptools or torch can go round."""

    def __init__(self, objects: str, observed: Observed, cmake_folders: CMakeFolders) -> None:
        self._inside = os.path.join(objects, "setuptools", "")
        self._observed = observed
        self._cmake_folders = cmake_folders
        self._listed: list[Compile] | None = None

    def install(self) -> None:
        start = subprocess.Popen.__init__

        def start_adapted(process: Any, args: Any, *rest: Any, **options: Any) -> None:
            if isinstance(args, list | tuple):
                cwd = os.path.abspath(os.fsdecode(options.get("cwd") or "."))
                args = self._replaced([os.fsdecode(word) for word in args], cwd, options.get("env"))
            start(process, args, *rest, **options)

        subprocess.Popen.__init__ = start_adapted  # type: ignore[method-assign, assignment]

    @contextmanager
    def listing(self) -> Iterator[list[Compile]]:
        """In this block, compiles are listed in place of being run."""
        self._listed = []
        try:
            yield self._listed
        finally:
            self._listed = None

    def _replaced(self, command: list[str], cwd: str, env: Mapping[str, str] | None) -> list[str]:
        if command[:1] == [LAUNCHER]:
            return command
        self._cmake_folders.prepare_for(command, cwd)
        command = _adapted(command, cwd, self._inside, self._observed)
        if self._listed is None:
            return command
        if _is_our_ninja(command, cwd, self._inside):
            asking = [LAUNCHER, "ninja", "-t", "commands"]
            lines = os.fsdecode(subprocess.check_output(asking, cwd=cwd, env=env)).splitlines()
            compiles = [[LAUNCHER, "sh", "-c", line] for line in lines if " -c " in line]
        elif command[:1] == [LAUNCHER]:
            compiles = [command]
        else:
            return command
        environ = None if env is None else dict(env)
        self._listed += [Compile(words, cwd, environ) for words in compiles]
        return [LAUNCHER, "true"]


def note_link_results(observed: Observed) -> None:
    """To be called soon after a link, as its output lies in a temporary folder."""
    for link in list(observed.links.values()):
        link["digest"] = link["digest"] or file_digest(Path(link["cwd"], link["output"])) or ""


def _is_our_ninja(command: list[str], cwd: str, inside: str) -> bool:
    ours = command[:1] == ["ninja"] and f"{cwd}/".startswith(inside)
    return ours and os.path.exists(os.path.join(cwd, "build.ninja"))


def _adapted(command: list[str], cwd: str, inside: str, observed: Observed) -> list[str]:
    rules = Path(cwd, "build.ninja")
    if _is_our_ninja(command, cwd, inside):
        rules.write_text(_NINJA_COMPILER.sub(rf"\1 = {LAUNCHER} ", rules.read_text()))
        if _RULE_WITHOUT_DEPFILE.search(rules.read_text()):
            # As torch's for hipcc. ninja would miss a header that hipify has just rewritten.
            # With no log it starts every compile, and the launcher skips those that are current.
            Path(cwd, ".ninja_log").unlink(missing_ok=True)
    if "-o" not in command[:-1]:
        return command
    output = command[command.index("-o") + 1]
    if "-c" in command and output.startswith(inside):
        return [LAUNCHER, *command[os.path.basename(command[0]) in _CACHES :]]
    if objects := [os.path.abspath(word) for word in command if word.startswith(inside)]:
        observed.links[output] = Link(
            cwd=cwd,
            command=command,
            variables=compiler_variables(os.environ),
            path=os.environ.get("PATH", ""),
            objects=objects,
            output=output,
            digest="",
        )
    return command
