"""The C++ compiler: is it new enough for torch, and old enough for nvcc?"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.subject import Subject
from gpubuild.building.sources.build_files import text_of
from gpubuild.machine.toolchain.compilers import cxx_command
from gpubuild.machine.toolchain.cxx import (
    first_release_with,
    how_to_get_gcc,
    identify,
    standards_before,
)
from gpubuild.machine.toolchain.tools import ask

_STANDARD = r"-std[= ](?:c|gnu)\+\+(\d\w)\b"
_CHECK_THE_STANDARD = (
    *("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/python.h"),
    "ATen/ATen.h",
)
_CAPS = {
    "gcc": re.compile(r"#\s*if\s*\(?__GNUC__\s*(>=?)\s*(\d+).*\s+#\s*error"),
    "clang": re.compile(r"__clang_major__\s*(>=?)\s*(\d+).*\s+#\s*error.*unsupported clang"),
}
_OVERRIDE = "allow-unsupported-compiler"
_OWN_WAY = rf"{_OVERRIDE}|ccbin|compiler-bindir|CUDA_HOST_COMPILER|CUDAHOSTCXX|[\"']CC[\"']"
_NVCC_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def _broken(subject: Subject) -> Iterator[Finding]:
    command = cxx_command(subject.environ)
    if not (said := ask([*command, "--version"], subject.environ)).ok:
        yield Finding(
            Level.LIKELY,
            f"the C++ compiler, {shlex.join(command)}, does not run",
            "install it again, or set CXX to one that works",
            [("output", said.tail)],
        )


def _too_old_for_torch(subject: Subject) -> Iterator[Finding]:
    compiler = identify(cxx_command(subject.environ), subject.environ)
    if compiler and compiler.major < (oldest := _oldest(subject, compiler.family)):
        yield Finding(
            Level.LIKELY if _source_that_checks(subject) else Level.WARNING,
            f"{compiler}, and torch {subject.host.torch.version} needs C++{_standard(subject)}, "
            f"which takes {compiler.family} {oldest} or later",
            _use_one_that_fits(subject),
        )


def _unfit_for_nvcc(subject: Subject) -> Iterator[Finding]:
    environ, toolkit = subject.environ, subject.toolkit
    if toolkit is None:
        return
    program, chosen_by = _host_compiler(subject)
    compiler = identify([program], environ)
    if shutil.which(program, path=environ["PATH"]) is None:
        cause = f"nvcc's host compiler, `{program}`, is not a program that can be found"
        fix = "install gcc" if chosen_by == "PATH" else f"set {chosen_by} to one compiler's path"
        level = Level.WARNING if subject.level_for_nvcc is Level.WARNING else Level.LIKELY
    elif compiler and (cap := _cap(subject, compiler.family)) and compiler.major > cap:
        if any(_OVERRIDE in value for value in environ.values()):
            return
        cause = f"{compiler}, and nvcc {toolkit.version} takes none after {compiler.family} {cap}"
        fix, level = _use_one_that_fits(subject), subject.level_for_nvcc
    else:
        return
    if _nvcc_manages(toolkit.nvcc, program, chosen_by, environ):
        return
    passed_on = (v for name, v in environ.items() if name not in _NVCC_FLAGS)
    if subject.where(_OWN_WAY) or any(re.search(_OWN_WAY, value) for value in passed_on):
        level = Level.WARNING
    yield Finding(level, cause, fix, [("chosen by", chosen_by)])


def _nvcc_manages(nvcc: Path, program: str, chosen_by: str, environ: Mapping[str, str]) -> bool:
    """A wrapper, its profile or a link beside it may give nvcc a compiler of its own."""
    option = ["-ccbin", program] if chosen_by in ("CC", "CUDAHOSTCXX") else []
    said = ask([nvcc, *option, "-E", "-x", "cu", os.devnull], environ)
    return said.ok and "host_config.h" in said.stdout


def _older_standard(subject: Subject) -> Iterator[Finding]:
    needed, source = _standard(subject), _source_that_checks(subject)
    if not (needed and source):
        return
    flags = [(name, subject.environ.get(name, "")) for name in ("CXXFLAGS", *_NVCC_FLAGS)]
    flags = [row for row in flags if re.search(_STANDARD, row[1])]
    rows = [*subject.where(_STANDARD, for_sure=True), *flags]
    if not rows:
        return
    # A project that also names the right one is taken to choose between them.
    texts = (text for _, text in (*subject.where(_STANDARD), *flags))
    named = {name for text in texts for name in re.findall(_STANDARD, text)}
    older = standards_before(needed)
    if named and named <= older.keys():
        newest = [number for name, number in older.items() if name in named][-1]
        yield Finding(
            Level.LIKELY,
            f"the build asks for C++{newest:02}, and torch {subject.host.torch.version} "
            f"needs C++{needed}",
            f"remove that flag, or make it C++{needed}; or use an older torch",
            [*rows[:3], ("used in", source)],
        )


def _standard(subject: Subject) -> int | None:
    header = text_of(subject.host.torch.folder / "include/ATen/ATen.h")
    needed = re.search(r"__cplusplus\s*<\s*20(\d\d)\d\dL", header)
    return int(needed[1]) if needed else None


def _source_that_checks(subject: Subject) -> str | None:
    """torch's narrower headers may well compile under an older standard."""
    return next(filter(None, map(subject.includes.get, _CHECK_THE_STANDARD)), None)


def _oldest(subject: Subject, family: str) -> int:
    return first_release_with(_standard(subject), family)


def _cap(subject: Subject, family: str) -> int | None:
    """The newest major version that nvcc accepts, from the header that enforces it."""
    if subject.toolkit is None:
        return None
    for folder in (*subject.toolkit.include_dirs, Path("/usr/include")):
        if header := text_of(folder / "crt/host_config.h"):
            limit = _CAPS[family].search(header)
            return int(limit[2]) - (limit[1] == ">=") if limit else None
    return None


def _host_compiler(subject: Subject) -> tuple[str, str]:
    """What nvcc will run, and why. Of two -ccbin options, the later wins."""
    environ = subject.environ
    by_build = "CUDAHOSTCXX" if subject.project.tool == "cmake" else "CC"
    for name in (_NVCC_FLAGS[1], by_build, _NVCC_FLAGS[0], "NVCC_CCBIN"):
        value = environ.get(name, "")
        if name in _NVCC_FLAGS:
            value = ["", *re.findall(r"(?:-ccbin|--compiler-bindir)[= ]+(\S+)", value)][-1]
        if value:
            return os.path.join(value, "gcc") if os.path.isdir(value) else value, name
    return "gcc", "PATH"


def _use_one_that_fits(subject: Subject) -> str:
    oldest, newest = _oldest(subject, "gcc"), _cap(subject, "gcc")
    return how_to_get_gcc(subject.environ, oldest=oldest, newest=newest)


CHECKS = (_broken, _too_old_for_torch, _unfit_for_nvcc, _older_standard)
