"""Reading built libraries."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

_DEVICE_SECTIONS = (".nv_fatbin", ".hip_fatbin")


@dataclass(frozen=True)
class Library:
    is_python_module: bool
    links_torch: bool
    has_device_code: bool


def read_library(file: Path) -> Library | None:
    """None if `file` is not a whole ELF library."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    try:
        with file.open("rb") as stream:
            elf = ELFFile(stream)
            sections = {section.name: section for section in elf.iter_sections()}
            dynamic = sections.get(".dynamic")
            if not isinstance(dynamic, DynamicSection):
                return None
            names = sections[".dynstr"].data()
            local_names = sections[".strtab"].data() if ".strtab" in sections else b""
    except (ELFError, OSError):
        return None
    module = file.name.partition(".")[0].encode()
    # A mangled or hidden init function counts, so that the failure to import it is shown.
    init = re.compile(rb"Py(Init|ModExport)_%s(v|Ev)?\0" % re.escape(module))
    return Library(
        is_python_module=bool(init.search(names) or init.search(local_names)),
        links_torch=b"libc10" in names or b"libtorch" in names,
        has_device_code=any(name in sections for name in _DEVICE_SECTIONS),
    )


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
