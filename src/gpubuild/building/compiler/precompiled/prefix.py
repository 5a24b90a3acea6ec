"""A file's leading `#include <...>` lines, and whether a precompiled header can stand for them."""

import hashlib
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gpubuild.building.compiler import depfiles, steps
from gpubuild.building.compiler.steps import InDoubt
from gpubuild.guest.compiles.compilation import Compilation

# No backslash or trigraph, either of which may join a line to the next.
_COMMENT = r"//(?:(?!\?\?/)[^\\\r\n])*(?=\r?\n)|/\*(?:(?!\*/|\?\?/|\*\\)[\s\S])*\*/"
_LEADING_INCLUDE = re.compile(
    rf"(?:\s|{_COMMENT})*#[ \t]*include[ \t]*(<[\w./+-]+>)(?:[ \t]|{_COMMENT})*\r?\n"
)
_DIVIDER = b"\ngpubuild_divider\n"
_VARIES_BY_COMPILE = re.compile(rb"__(?:DATE|TIME|TIMESTAMP|BASE_FILE|INCLUDE_LEVEL)__")
_COMMENT_OR_STRING = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_MACRO = re.compile(rb"#(?:define|undef) (\w+)")
_STACKED_PRAGMA = re.compile(r"(pack|GCC visibility|GCC(?= \w+_options))\W*(push|pop)?")
_HARMLESS_PRAGMA = re.compile(
    r"once|GCC (diagnostic (push|pop|ignored)|system_header|unroll|ivdep)"
    r"|omp (?!.*(declare|requires))|unroll|nv_|clang |(end)?region"
)


@dataclass(frozen=True)
class Resolved:
    """What the lines and the file bring in now."""

    digest: str
    """Of all the text and macros that the lines bring in, with the names of their files."""
    size: int
    inputs: list[str]
    """Every file that the plain compile would read."""


def leading_includes(source: str) -> str:
    """The lines before anything else, such as a `#define`, that could change their meaning."""
    lines, position = [], 0
    while found := _LEADING_INCLUDE.match(source, position):
        lines.append(f"#include {found[1]}\n")
        position = found.end()
    return "".join(lines)


def resolve(compilation: Compilation, prefix: str, folder: Path) -> Resolved:
    """Preprocess the lines twice, then the file: it will include them again after the header."""
    probe, output, depfile = folder / "probe.h", folder / "probe.ii", folder / "probe.d"
    probe.write_bytes((prefix.encode() + _DIVIDER) * 2)
    flags = ["-E", "-fdirectives-only", "-fno-working-directory", "-MD", "-MF", str(depfile)]
    steps.require(
        [
            compilation.compiler,
            *compilation.flags,
            *flags,
            "-include",
            probe,
            compilation.source,
            "-o",
            output,
        ],
        compilation.cwd,
    )
    # The first line names the source, and other sources may share the header.
    text = output.read_bytes().partition(b"\n")[2].replace(os.fsencode(probe), b"")
    first, second, _ = text.split(_DIVIDER)
    if _VARIES_BY_COMPILE.search(first):
        raise InDoubt("a header depends on when or from where it is included")
    if not changes_nothing(first, second):
        raise InDoubt("including a header again has an effect")
    inputs = [name for name in depfiles.names_in(depfile) if name != str(probe)]
    return Resolved(hashlib.sha256(first).hexdigest(), len(first), inputs)


def changes_nothing(first: bytes, second: bytes) -> bool:
    """Whether the second inclusion has no code and leaves macros as they were, like <cassert>."""
    last_directives = {}
    for line in _COMMENT_OR_STRING.sub(lambda found: found[1] or b"", second).split(b"\n"):
        if macro := _MACRO.match(line):
            last_directives[macro[1]] = line
        elif line.strip() and not re.match(rb'# \d+ "', line):
            return False
    for name, directive in last_directives.items():
        earlier = re.findall(rb"\n(#(?:define|undef) " + name + rb"\b.*)", first)
        if directive != (earlier[-1] if earlier else b"#undef " + name):
            return False
    return True


def leaves_no_pragma_in_force(preprocessed: str) -> bool:
    """GCC does not carry all such state, `#pragma pack` for one, out of a precompiled header."""
    depths: Counter[str] = Counter()
    for pragma in re.findall(r"\n[ \t]*#pragma[ \t]+(.*)", preprocessed):
        if _HARMLESS_PRAGMA.match(pragma):
            continue
        stacked = _STACKED_PRAGMA.match(pragma)
        if stacked and stacked[2]:
            depths[stacked[1]] += 1 if stacked[2] == "push" else -1
        elif stacked:
            if depths[stacked[1]] <= 0:
                return False
        elif not (pragma.startswith(("GCC target", "GCC optimize")) and depths["GCC"] > 0):
            return False
    return not any(depths.values())
