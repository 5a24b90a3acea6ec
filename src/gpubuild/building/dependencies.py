"""Working out, once a build has run, which inputs it used."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpubuild import process
from gpubuild.building.hooks.protocol import Observed
from gpubuild.building.project import Project
from gpubuild.files import list_files

_DEPFILE_WORD = re.compile(r"(?:\\[ #]|\S)+")
_CARGO_VARIABLE = re.compile(r"^(?:# env-dep:|cargo::?rerun-if-env-changed=)(\w+)", re.MULTILINE)


def may_have_read_anything(observed: Observed, project: Project) -> bool:
    """Whether some step's inputs are unknown, so that every file in the project has to count."""
    scripts = [name for name in project.files if os.path.basename(name) == "build.rs"]
    return observed.ran_unknown_program or (
        observed.ran_cargo and not all(project.mentions("rerun-if-", [name]) for name in scripts)
    )


def compiled_files(objects: Path, project: Path, environ: Mapping[str, str]) -> set[str]:
    """Every source and header that ninja, GCC or cargo says went into the files in `objects`."""
    files = set()
    for log in objects.glob("setuptools/*/.ninja_deps"):
        listing = process.capture(["ninja", "-t", "deps"], cwd=log.parent, env=environ).stdout
        indented = (line for line in listing.splitlines() if line.startswith("    "))
        files |= {os.path.join(log.parent, line[4:]) for line in indented}
    # cargo's own depfiles lie beside its artifacts. Those under deps/ are rustc's, and relative.
    depfiles = [*objects.glob("setuptools/*/headers.d"), *objects.glob("cargo/**/*.d")]
    for depfile in depfiles:
        if "build" not in depfile.relative_to(objects).parts and depfile.parent.name != "deps":
            names = read_depfile(os.fsdecode(depfile.read_bytes()))
            files |= {os.path.join(project, name) for name in names}
    folders = [Path(name) for name in files if os.path.isdir(name)]
    files |= {str(folder / name) for folder in folders for name in list_files(folder)}
    return {_tidy(name) for name in files if os.path.isfile(name)}


def cargo_variables(objects: Path) -> set[str]:
    """The variables that crates and their build scripts say they read."""
    files = [*objects.glob("cargo/**/deps/*.d"), *objects.glob("cargo/**/build/*/output")]
    return {
        name for file in files for name in _CARGO_VARIABLE.findall(os.fsdecode(file.read_bytes()))
    }


def read_depfile(text: str) -> Iterator[str]:
    """The prerequisites in rules of make's syntax."""
    for rule in text.replace("\\\n", " ").splitlines():
        for word in _DEPFILE_WORD.findall(rule.partition(": ")[2]):
            yield re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")


def _tidy(path: str) -> str:
    """Drop `..` from a path, unless a link before it would then lead somewhere else."""
    plain = os.path.normpath(path)
    if ".." not in path or (os.path.exists(plain) and os.path.samefile(path, plain)):
        return plain
    return os.path.realpath(path)
