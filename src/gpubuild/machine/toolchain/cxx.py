"""C++ standards, and the compilers here that are fit for one."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.machine.toolchain.compilers import version_of

# What follows -std=c++, oldest first. A letter marks a standard's name while it was a draft.
_SPELLINGS = {
    98: ("98",),
    3: ("03",),
    11: ("11", "0x"),
    14: ("14", "1y"),
    17: ("17", "1z"),
    20: ("20", "2a"),
    23: ("23", "2b"),
    26: ("26", "2c"),
}
# The first releases whose __cplusplus claims the standard. For C++17, torch itself asks for 9.
_FIRST_WITH = {
    17: {"gcc": 9, "clang": 9},
    20: {"gcc": 11, "clang": 10},
    23: {"gcc": 14, "clang": 17},
}
_GCC_BANNER = re.compile(
    r"(?:(?:\S*[-/])?(?:g?cc|[gc]\+\+)(?:-[\w.-]+)? )?(?:\((?!ICC).*?\) |version )?(\d+)\b"
)
_NATIVE_GXX = re.compile(r"(\w+-conda-linux-gnu-)?g\+\+(-\d+)?")


@dataclass(frozen=True)
class CxxCompiler:
    command: str
    family: str
    major: int

    def __str__(self) -> str:
        return f"{self.command} is {self.family} {self.major}"


def standards_before(standard: int) -> dict[str, int]:
    """Each spelling of each standard that is older, oldest first, with its number: "1z" is 17."""
    older = {n: names for n, names in _SPELLINGS.items() if n == 98 or n < standard}
    return {name: number for number, names in older.items() for name in names}


def first_release_with(standard: int | None, family: str) -> int:
    """0 if it is not known."""
    return _FIRST_WITH.get(standard or 0, {}).get(family, 0)


def identify(command: Sequence[str], environ: Mapping[str, str]) -> CxxCompiler | None:
    """None for one that is neither gcc nor clang."""
    banner = version_of(command, environ) or ""
    if clang := re.search(r"clang version (\d+)", banner):
        return CxxCompiler(shlex.join(command), "clang", int(clang[1]))
    if gcc := _GCC_BANNER.match(banner):
        return CxxCompiler(shlex.join(command), "gcc", int(gcc[1]))
    return None


def how_to_get_gcc(environ: Mapping[str, str], *, oldest: int, newest: int | None) -> str:
    """A fix that names the newest gcc on PATH within these major versions, or one to install."""
    fitting: dict[int, tuple[str, str]] = {}
    for cc, cxx in _gccs_on(environ["PATH"]):
        found = identify([str(cxx)], environ)
        if found and oldest <= found.major <= (newest or found.major):
            fitting.setdefault(found.major, (shlex.quote(str(cc)), shlex.quote(str(cxx))))
    if fitting:
        return "export CC={0} CXX={1} NVCC_CCBIN={1} CUDAHOSTCXX={1}".format(*fitting[max(fitting)])
    version = newest or oldest
    return (
        f"install g++ {version}, and set CC, CXX, NVCC_CCBIN and CUDAHOSTCXX to it\n"
        f"with no root: conda create --prefix DIR -c conda-forge gxx={version}"
    )


def _gccs_on(path: str) -> Iterator[tuple[Path, Path]]:
    for folder in path.split(os.pathsep):
        # Path.glob would fail at a folder that we may not enter.
        for name in sorted(glob.glob("*g++*", root_dir=folder), reverse=True):
            cc = Path(folder, name.replace("g++", "gcc"))
            if _NATIVE_GXX.fullmatch(name) and cc.exists():
                yield cc, Path(folder, name)
