"""The project that is measured: copying it, editing it, and finding an edit in its binaries."""

import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpubuild.base.errors import GpubuildError
from gpubuild.base.source_tree import list_files
from gpubuild.machine.gpus.fatbin import DamagedFatbin, read_fatbin

Kind = Literal["cpp", "kernel"]

_NOT_OWN = {"third_party", "test", "tests", "examples", "benchmarks"}
_KERNEL_OPENING = re.compile(rb"^[^/\n#]*\b__global__\b[^;{]*\{", re.MULTILINE)
_CPP_MARK = re.compile(rb"benchmark edit (\d+)\0")
_KERNEL_MARK = re.compile(rb"\b7654321(\d{3})\b")
_FATBIN = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")


@dataclass(frozen=True)
class Edit:
    """A change to the original file. It puts its number into the compiled code."""

    kind: Kind
    number: int
    adds_a_line: bool = False

    def applied_to(self, original: bytes) -> bytes:
        if self.kind == "cpp":
            mark = b'static const char benchmark_mark[] = "benchmark edit %d";' % self.number
            return original + b"\n__attribute__((used)) " + mark + b"\n"
        opening = _KERNEL_OPENING.search(original)
        assert opening
        statement = b"if (clock64() == 7654321%03dLL) return;" % self.number
        added = (b"\n  " if self.adds_a_line else b" ") + statement
        return original[: opening.end()] + added + original[opening.end() :]


@dataclass(frozen=True)
class Subject:
    folder: Path
    title: str
    edited: dict[Kind, str]
    """The file for each kind of edit that the project allows."""

    def copy_to(self, copy: Path) -> None:
        for name in list_files(self.folder):
            if not name.endswith((".so", ".o")) and Path(name).name != ".git":
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.folder / name, copy / name, follow_symlinks=False)
        for name in self.edited.values():  # An edit must not go through a link to the original.
            (copy / name).unlink()
            shutil.copy(self.folder / name, copy / name)

    def apply(self, edit: Edit, copy: Path) -> None:
        name = self.edited[edit.kind]
        (copy / name).write_bytes(edit.applied_to((self.folder / name).read_bytes()))


def find_subject(
    folder: Path, title: str, cpp: str | None = None, cu: str | None = None
) -> Subject:
    names = list_files(folder)
    if not {"setup.py", "pyproject.toml"} & set(names):
        raise GpubuildError(
            f"{folder} has no setup.py or pyproject.toml", fix="give --project a project's folder"
        )
    sources = [name for name in names if name.endswith((".cpp", ".cc", ".cxx", ".c"))]
    kernels = [
        name
        for name in names
        if name.endswith((".cu", ".cuh")) and _KERNEL_OPENING.search((folder / name).read_bytes())
    ]
    chosen: dict[Kind, str | None] = {
        "cpp": _choose(folder, sources, cpp, "C or C++ file"),
        "kernel": _choose(folder, kernels, cu, "file with a kernel"),
    }
    return Subject(folder, title, {kind: name for kind, name in chosen.items() if name})


def libraries(copy: Path) -> list[Path]:
    return [copy / name for name in list_files(copy) if name.endswith(".so")]


def require_edits(copy: Path, edits: Iterable[Edit], builder: str) -> None:
    """Fail unless the binaries hold just these edits. A stale build's time would mean nothing."""
    built, wanted = libraries(copy), {(edit.kind, edit.number) for edit in edits}
    found = {mark for library in built for mark in _marks(library)}
    if not built or found != wanted:
        raise GpubuildError(
            f"the binaries that {builder} built do not match the sources",
            details=[
                ("edits", f"wanted {sorted(wanted)}, found {sorted(found)}"),
                ("in", ", ".join(map(str, built)) or f"no library under {copy}"),
            ],
            fix="with --cpp and --cu, name files that are compiled, to PTX too; "
            "if these are, the build is stale",
        )


def _choose(folder: Path, names: list[str], asked: str | None, what: str) -> str | None:
    if asked is None:
        own = [name for name in names if not _NOT_OWN & set(Path(name).parts)]
        return max(own, key=lambda name: (folder / name).stat().st_size, default=None)
    if str(Path(asked)) not in names:
        raise GpubuildError(f"{asked} is no {what} in {folder}", fix="name one, from that folder")
    return asked


def _marks(library: Path) -> Iterator[tuple[str, int]]:
    content = library.read_bytes()
    yield from (("cpp", int(number)) for number in _CPP_MARK.findall(content))
    for start in _FATBIN.finditer(content):
        try:
            images = read_fatbin(library, start.start()).images
        except DamagedFatbin:  # Other data that begins as a fatbin does.
            continue
        for ptx in (image.content() for image in images if image.target.is_ptx):
            yield from (("kernel", int(number)) for number in _KERNEL_MARK.findall(ptx))
