"""The project: is all of it here, with what its settings say that it needs?"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.subject import Subject
from gpubuild.building.submodules import absent_submodules
from gpubuild.files import HEADER_SUFFIXES

_LIBRARY = re.compile(r"lib[^/]*\.(so(\.[\d.]+)?|a)")


def _submodules(subject: Subject) -> Iterator[Finding]:
    # git leaves an empty folder. With none, the entry in .gitmodules may be a leftover.
    empty = [each for each in absent_submodules(subject.project.folder) if each.folder.is_dir()]
    if not empty or subject.where(r"submodule\W+update"):  # The build fetches them itself.
        return
    for submodule in empty:
        last_part = submodule.folder.name
        uses = subject.where(rf"\b{re.escape(last_part)}\b") or [
            ("used in", file)
            for header, file in subject.includes.items()
            if last_part in header.split("/")[:-1]
        ]
        if uses or subject.project.folder in submodule.folder.parents:
            yield Finding(
                Level.LIKELY if uses else Level.WARNING,
                f"the submodule {submodule.name} is not checked out",
                submodule.fix,
                uses[:1],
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
            yield Finding(
                Level.FATAL,
                f"the project needs the {kind} {need}, which was not found",
                f"install it (conda needs no root), or add its folder to {variable}",
                [("from", "the `build.needs` setting")],
            )


def has_libclang(subject: Subject) -> bool:
    """Whether there is one where bindgen looks."""
    environ, names = subject.environ, ("libclang.so*", "libclang-[0-9]*.so*")
    if stated := environ.get("LIBCLANG_PATH"):  # It then looks nowhere else.
        return os.path.isfile(stated) or any(any(Path(stated).glob(name)) for name in names)
    folders = [*Path("/usr").glob("lib*/llvm*/lib*"), *Path("/usr").glob("local/llvm*/lib*")]
    tool = shutil.which(environ.get("LLVM_CONFIG_PATH") or "llvm-config", path=environ["PATH"])
    folders += Path(tool).resolve().parents[1].glob("lib*") if tool else ()
    return any(
        any(any(folder.glob(name)) for folder in folders) or subject.search_paths.has_library(name)
        for name in names
    )


CHECKS = (_submodules, _declared_needs)
