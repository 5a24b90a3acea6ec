"""Reading built libraries."""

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
