"""Putting the launcher in front of setuptools' compiles, and noting its links."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

from gpubuild.building.compiler.options import LAUNCHER
from gpubuild.building.compiler.units import compiler_variables
from gpubuild.building.hooks.protocol import Link, Observed
from gpubuild.files import file_digest

_CACHES = ("ccache", "sccache")  # The launcher adds these itself, with what makes them safe.
_NINJA_COMPILER = re.compile(rf"^(cxx|nvcc) = (?:{LAUNCHER} |(?:\S*/)?s?ccache )*", re.MULTILINE)
_RULE_WITHOUT_DEPFILE = re.compile(r"^rule cuda_compile\n(?!(  .*\n)*  depfile =)", re.MULTILINE)


def intercept_commands(objects: str, observed: Observed) -> None:
    """At the level of Popen, which no version of setuptools or torch can go round."""
    inside = os.path.join(objects, "setuptools", "")
    start = subprocess.Popen.__init__

    def start_adapted(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        if isinstance(args, list | tuple):
            cwd = os.path.abspath(os.fsdecode(options.get("cwd") or "."))
            args = _adapted([os.fsdecode(word) for word in args], cwd, inside, observed)
        start(process, args, *rest, **options)

    subprocess.Popen.__init__ = start_adapted  # type: ignore[method-assign, assignment]


def note_link_results(observed: Observed) -> None:
    """To be called soon after a link, as its output lies in a temporary folder."""
    for link in list(observed.links.values()):
        link["digest"] = link["digest"] or file_digest(Path(link["cwd"], link["output"])) or ""


def _adapted(command: list[str], cwd: str, inside: str, observed: Observed) -> list[str]:
    rules = Path(cwd, "build.ninja")
    if command[:1] == ["ninja"] and f"{cwd}/".startswith(inside) and rules.exists():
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
