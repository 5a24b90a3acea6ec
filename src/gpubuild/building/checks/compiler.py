"""The C++ compiler: is it new enough for torch, and old enough for nvcc?"""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.subject import Subject
from gpubuild.building.sources.build_files import text_of
from gpubuild.machine.toolchain.compilers import cxx_command, version_of
from gpubuild.machine.toolchain.tools import ask

# The first releases whose __cplusplus claims the standard. For C++17, torch itself asks for 9.
_FIRST_WITH = {
    17: {"gcc": 9, "clang": 9},
    20: {"gcc": 11, "clang": 10},
    23: {"gcc": 14, "clang": 17},
}
_DRAFTS = {"0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26, "98": 0, "03": 3}
_STANDARD = r"-std[= ](?:c|gnu)\+\+(\d\w)\b"
_CHECK_THE_STANDARD = (
    *("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/python.h"),
    "ATen/ATen.h",
)
_CAPS = {
    "gcc": re.compile(r"#\s*if\s*\(?__GNUC__\s*(>=?)\s*(\d+).*\s+#\s*error"),
    "clang": re.compile(r"__clang_major__\s*(>=?)\s*(\d+).*\s+#\s*error.*unsupported clang"),
}
_GCC = re.compile(
    r"(?:(?:\S*[-/])?(?:g?cc|[gc]\+\+)(?:-[\w.-]+)? )?(?:\((?!ICC).*?\) |version )?(\d+)\b"
)
_OVERRIDE = "allow-unsupported-compiler"
_OWN_WAY = rf"{_OVERRIDE}|ccbin|compiler-bindir|CUDA_HOST_COMPILER|CUDAHOSTCXX|[\"']CC[\"']"
_NVCC_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


@dataclass(frozen=True)
class _Compiler:
    command: str
    family: str
    major: int

    def __str__(self) -> str:
        return f"{self.command} is {self.family} {self.major}"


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
    compiler = _identify(cxx_command(subject.environ), subject.environ)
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
    compiler = _identify([program], environ)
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
    newest = max(
        (_year(name) for text in texts for name in re.findall(_STANDARD, text)), default=99
    )
    if newest < needed:
        yield Finding(
            Level.LIKELY,
            f"the build asks for C++{newest}, and torch {subject.host.torch.version} "
            f"needs C++{needed}",
            f"remove that flag, or make it C++{needed}; or use an older torch",
            [*rows[:3], ("used in", source)],
        )


def _year(name: str) -> int:
    return _DRAFTS.get(name, int(name) if name.isdecimal() else 99)


def _standard(subject: Subject) -> int | None:
    header = text_of(subject.host.torch.folder / "include/ATen/ATen.h")
    needed = re.search(r"__cplusplus\s*<\s*20(\d\d)\d\dL", header)
    return int(needed[1]) if needed else None


def _source_that_checks(subject: Subject) -> str | None:
    """torch's narrower headers may well compile under an older standard."""
    return next(filter(None, map(subject.includes.get, _CHECK_THE_STANDARD)), None)


def _oldest(subject: Subject, family: str) -> int:
    return _FIRST_WITH.get(_standard(subject) or 0, {}).get(family, 0)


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


def _identify(command: list[str], environ: Mapping[str, str]) -> _Compiler | None:
    """None for one that is neither gcc nor clang."""
    banner = version_of(command, environ) or ""
    if clang := re.search(r"clang version (\d+)", banner):
        return _Compiler(shlex.join(command), "clang", int(clang[1]))
    if gcc := _GCC.match(banner):
        return _Compiler(shlex.join(command), "gcc", int(gcc[1]))
    return None


def _use_one_that_fits(subject: Subject) -> str:
    oldest, newest = _oldest(subject, "gcc"), _cap(subject, "gcc")
    fitting = {}
    for folder in reversed(subject.environ["PATH"].split(os.pathsep)):
        # Path.glob would fail at a folder that we may not enter.
        for cxx in (Path(folder, name) for name in sorted(glob.glob("*g++*", root_dir=folder))):
            cc = cxx.with_name(cxx.name.replace("g++", "gcc"))
            is_native = re.fullmatch(r"(\w+-conda-linux-gnu-)?g\+\+(-\d+)?", cxx.name)
            found = _identify([str(cxx)], subject.environ) if is_native and cc.exists() else None
            if found and oldest <= found.major <= (newest or found.major):
                fitting[found.major] = (shlex.quote(str(cc)), shlex.quote(str(cxx)))
    if fitting:
        return "export CC={0} CXX={1} NVCC_CCBIN={1} CUDAHOSTCXX={1}".format(*fitting[max(fitting)])
    version = newest or oldest
    return (
        f"install g++ {version}, and set CC, CXX, NVCC_CCBIN and CUDAHOSTCXX to it\n"
        f"with no root: conda create --prefix DIR -c conda-forge gxx={version}"
    )


CHECKS = (_broken, _too_old_for_torch, _unfit_for_nvcc, _older_standard)
