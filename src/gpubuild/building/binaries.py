"""Reading built libraries."""

import io
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_DEVICE_SECTIONS = (".nv_fatbin", ".hip_fatbin")
_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN}")
_SYMBOL = struct.Struct("=I2xH16x")  # Of ELF64: where its name is, and its section or 0.


@dataclass(frozen=True)
class Library:
    is_python_module: bool
    links_torch: bool
    has_device_code: bool


@dataclass(frozen=True)
class Linkage:
    """What the loader reads in a library."""

    needed: tuple[str, ...] = ()
    rpath: tuple[Path, ...] = ()
    runpath: tuple[Path, ...] = ()
    """Unlike `rpath`, this comes after LD_LIBRARY_PATH."""
    versions_needed: tuple[str, ...] = ()
    versions_defined: tuple[str, ...] = ()
    compiler: str = ""

    @property
    def search_path(self) -> tuple[Path, ...]:
        return (*self.rpath, *self.runpath)


def read_library(file: Path) -> Library | None:
    """None if `file` is not a whole ELF library."""
    names, local_names = None, b""
    with _sections(file) as sections:
        if ".dynamic" in sections and ".dynstr" in sections:
            local_names = sections[".strtab"].data() if ".strtab" in sections else b""
            names = sections[".dynstr"].data()
    if names is None:
        return None
    module = file.name.partition(".")[0].encode()
    # A mangled or hidden init function counts, so that the failure to import it is shown.
    init = re.compile(rb"Py(Init|ModExport)_%s(v|Ev)?\0" % re.escape(module))
    return Library(
        is_python_module=bool(init.search(names) or init.search(local_names)),
        links_torch=b"libc10" in names or b"libtorch" in names,
        has_device_code=any(name in sections for name in _DEVICE_SECTIONS),
    )


def read_linkage(file: Path) -> Linkage | None:
    """None if `file` is not a whole ELF library."""
    with _sections(file) as sections, suppress(KeyError):
        tags = list(sections[".dynamic"].iter_tags())

        def values(name: str) -> list[str]:
            return [getattr(tag, name) for tag in tags if hasattr(tag, name)]

        def folders(name: str) -> tuple[Path, ...]:
            entries = filter(None, ":".join(values(name)).split(":"))
            return tuple(Path(_ORIGIN.sub(lambda _: str(file.parent), e)) for e in entries)

        def versions(name: str) -> tuple[str, ...]:
            groups = sections[name].iter_versions() if name in sections else ()
            return tuple(version.name for _, group in groups for version in group)

        comments = sections[".comment"].data() if ".comment" in sections else b""
        return Linkage(
            needed=tuple(values("needed")),
            rpath=folders("rpath"),
            runpath=folders("runpath"),
            versions_needed=versions(".gnu.version_r"),
            versions_defined=versions(".gnu.version_d"),
            compiler=comments.strip(b"\0").rpartition(b"\0")[2].decode(errors="replace"),
        )
    return None


def defined_symbols(file: Path, part: str) -> list[str]:
    """The symbols that a library exports with `part` in their names."""
    with _sections(file) as sections, suppress(KeyError, struct.error):
        names, wanted = sections[".dynstr"].data(), part.encode()
        # pyelftools would take seconds over the symbols of libtorch_cpu.
        table = _SYMBOL.iter_unpack(sections[".dynsym"].data() if wanted in names else b"")
        defined = (names[start : names.find(0, start)] for start, section in table if section)
        return [name.decode(errors="replace") for name in defined if wanted in name]
    return []


def search_bytes(file: Path, pattern: bytes) -> bytes | None:
    """The first group of the first match, in a file of any size."""
    with (
        suppress(OSError, ValueError),  # An empty file cannot be mapped.
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        found = re.search(pattern, data)
        return found and found[1]
    return None


@contextmanager
def _sections(file: Path) -> Iterator[dict[str, Any]]:
    """By name. A file that is not ELF has none, and a damaged one ends the block quietly."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with ExitStack() as stack:
        sections = {}
        with suppress(ELFError, OSError):
            elf = ELFFile(stack.enter_context(file.open("rb")))
            sections = {section.name: section for section in elf.iter_sections()}
        with suppress(ELFError):
            yield sections


def loaded_parts(content: bytes) -> list[bytes]:
    """The parts of a file that can affect how it runs: of a binary, not the debug information."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    try:
        return [
            content[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]
            for section in ELFFile(io.BytesIO(content)).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
            and section["sh_type"] != "SHT_NOBITS"
            and section.name not in _DEVICE_SECTIONS
        ]
    except ELFError:
        return [content]
