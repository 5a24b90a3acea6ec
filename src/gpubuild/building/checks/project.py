"""The project: is all of it here, with what its settings say that it needs?"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpubuild.base.source_tree import HEADER_SUFFIXES
from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.search_paths import holds
from gpubuild.building.checks.subject import Subject
from gpubuild.building.sources.submodules import Submodule, absent_submodules

_LIBRARY = re.compile(r"lib[^/]*\.(so(\.[\d.]+)?|a)")
# As a command, and not as the advice in an error message.
_FETCHES_SUBMODULES = re.compile(
    r"""["']submodule["'],\s*["']update"""
    r"""|(?:\b(?:system|run|\w*call|check_output|Popen|split)\(\s*f?["']|COMMAND\s|\n\t)"""
    r"[^\n]*\bsubmodule\s+update"
)
_ASIDE = re.compile(r"(^|/)(examples?|samples|bench(marks?)?|docs?)/")
_WITH_LINTERS_SETTINGS = ("setup.cfg:", "pyproject.toml:")


def _submodules(subject: Subject) -> Iterator[Finding]:
    # git leaves an empty folder. With none, the entry in .gitmodules may be a leftover.
    absent = absent_submodules(subject.project.folder)
    empty = [each for each in absent if os.path.isdir(each.folder)]
    if not empty or any(map(_FETCHES_SUBMODULES.search, subject.build_files.values())):
        return
    doubtful = []
    for submodule in empty:
        if uses := _uses(submodule, subject, for_sure=True):
            cause = f"the submodule {submodule.name} is not checked out"
            yield Finding(Level.LIKELY, cause, submodule.fix, uses[:1])
        elif _uses(submodule, subject, for_sure=False) or (
            subject.project.folder in submodule.folder.parents and not _ASIDE.search(submodule.name)
        ):
            doubtful.append(submodule)
    if doubtful:
        names = ", ".join(each.name for each in doubtful)
        cause = f"submodules {names} are" if doubtful[1:] else f"submodule {names} is"
        yield Finding(Level.WARNING, f"the {cause} not checked out", doubtful[0].fix)


def _uses(submodule: Submodule, subject: Subject, *, for_sure: bool) -> list[tuple[str, str]]:
    last_part = submodule.folder.name
    name = re.escape(last_part)
    # A pattern that starts with plain text is searched for many times as fast.
    rows = subject.where(rf"{name}(?<=\b{name})\b", for_sure=for_sure)
    return [row for row in rows if not row[1].startswith(_WITH_LINTERS_SETTINGS)] or [
        ("used in", file)
        for header, file in subject.includes.items()
        if last_part in header.split("/")[:-1]
    ]


def _python_version(subject: Subject) -> Iterator[Finding]:
    version = subject.host.python_version
    wanted = subject.project.pyproject.get("project", {}).get("requires-python", "")
    with suppress(InvalidSpecifier):  # The backend reports that.
        if not SpecifierSet(str(wanted)).contains(version):
            yield Finding(
                Level.LIKELY,
                f"the project requires Python {wanted}, and the host's is {version}",
                "set `host` to such a Python that has torch",
            )


def _declared_needs(subject: Subject) -> Iterator[Finding]:
    for need in subject.settings.needs:
        if need.endswith(HEADER_SUFFIXES):
            kind, variable, found = "header", "CPATH", subject.search_paths.has_header(need)
        elif _LIBRARY.fullmatch(need):
            kind, variable = "library", "LIBRARY_PATH"
            found = subject.search_paths.has_library(need)
        elif need == "libclang":
            kind, variable, found = "library", "LIBCLANG_PATH", has_libclang(subject)
        else:
            program = str(subject.project.folder / need) if os.sep in need else need
            kind, variable = "program", "PATH"
            found = bool(shutil.which(program, path=subject.environ["PATH"]))
        if not found:
            details = [("from", "the `build.needs` setting")]
            if kind == "program" and re.search(r"^lib|^-|[<>=\s]", need):
                details.append(("write", "a file's name, as in protoc, zlib.h or libz.so"))
            yield Finding(
                Level.FATAL,
                f"the project needs the {kind} {need}, which was not found",
                f"install it (conda needs no root), or add its folder to {variable}",
                details,
            )


def has_libclang(subject: Subject) -> bool:
    """Whether there is one where bindgen looks."""
    environ, names = subject.environ, ("libclang.so*", "libclang-[0-9]*.so*")
    if stated := environ.get("LIBCLANG_PATH"):  # It then looks nowhere else.
        return os.path.isfile(stated) or any(holds([Path(stated)], name) for name in names)
    folders = [*Path("/usr").glob("lib*/llvm*/lib*"), *Path("/usr").glob("local/llvm*/lib*")]
    tool = shutil.which(environ.get("LLVM_CONFIG_PATH") or "llvm-config", path=environ["PATH"])
    folders += Path(tool).resolve().parents[1].glob("lib*") if tool else ()
    return any(holds(folders, name) or subject.search_paths.has_library(name) for name in names)


CHECKS = (_submodules, _python_version, _declared_needs)
