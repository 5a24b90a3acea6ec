"""nvcc's last stage, split so that the host's code is compiled apart from the fatbin in it."""

import hashlib
import os
import re
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.state import load_state, save_state
from gpubuild.building.compiler import gcc, steps
from gpubuild.building.compiler.nvcc.listing import Listing
from gpubuild.building.compiler.steps import InDoubt
from gpubuild.machine import process

_FORMAT = 1
_DATA = re.compile(r'(?<="fatbinData:\\n"\n)(?:"\.quad [0-9a-fx, ]+\\n"\n)+')
_SIZE = re.compile(r"(?<=extern const unsigned long long fatbinData\[)\d+(?=\];)")
# Not an instruction, so that assembly with no fatbin in its place cannot become an object.
_PLACEHOLDER = ".gpubuild_fatbin_goes_here"
_CALLBACK = re.compile(rb"(?m)^static void __nv_cudaEntityRegisterCallback\( void \*\*(__T\d+)\).*")
_LINE_MARKER = re.compile(rb'# (\d+) (".*)')
_BRACE_ON_THE_SAME_LINE = re.compile(rb'(?m)^(# \d+ ".*"\n)(\{ ?__device_stub_.*;)\n\1\}')


def compile_host(listing: Listing, record: Path, compilers: str) -> tuple[process.Finished, bool]:
    """Write the object. Returns the compiler's output, and whether `record` had the assembly."""
    *command, source, _, output = (word for word in listing.host if word != "-c")
    fatbin = _take_out_fatbin(listing)
    _steady_stubs(Path(source).with_suffix(".stub.c"))
    key = cache.digest(
        compilers, gcc.identity(command, listing.cwd, listing.env), _unit_digest(listing)
    )
    assembly = listing.folder / "host.s"
    kept = load_state(record, _FORMAT) or {}
    reused = kept.get("key") == key
    if not reused:
        compiled = steps.require([*command, "-S", source, "-o", assembly], listing.cwd, listing.env)
        text = os.fsdecode(assembly.read_bytes())
        kept = {"key": key, "assembly": text, "warnings": compiled.stderr}
        save_state(record, _FORMAT, kept)
    if kept["assembly"].count(_PLACEHOLDER) != 1:
        raise InDoubt("the host's assembly has no place for the fatbin")
    assembly.write_bytes(os.fsencode(kept["assembly"].replace(_PLACEHOLDER, fatbin)))
    assemble = [*command, "-c", "-x", "assembler", str(assembly), "-o", output]
    assembled = steps.require(assemble, listing.cwd, listing.env)
    return process.Finished(0, assembled.stdout, kept["warnings"] + assembled.stderr), reused


def _take_out_fatbin(listing: Listing) -> str:
    """Leave a placeholder in the C file that embeds the fatbin, and return the data as assembly."""
    flag = next((word for word in listing.fatbinary if word.startswith("--embedded-fatbin=")), "")
    file = Path(flag.partition("=")[2])
    text = file.read_text()
    data = _DATA.findall(text)
    # The size can go, as the host's code takes only the array's address.
    text, sizes = _SIZE.subn("", _DATA.sub(lambda _: f'"{_PLACEHOLDER}\\n"\n', text))
    if len(data) != 1 or sizes != 1:
        raise InDoubt("the fatbin is embedded in an unknown way")
    file.write_text(text)
    return str(data[0]).replace('"', "").replace("\\n", "")


def _steady_stubs(file: Path) -> None:
    """Spell one way what cicc varies with a kernel's body: a parameter's name, and a line break."""
    text = _CALLBACK.sub(
        lambda line: re.sub(rb"\b%b\b" % line[1], b"__T_handle", line[0]), file.read_bytes()
    )
    file.write_bytes(_BRACE_ON_THE_SAME_LINE.sub(rb"\1\2 }", text))


def _unit_digest(listing: Listing) -> str:
    """Preprocessing drops the kernels' bodies, which cudafe++ leaves under `#if 0`."""
    unit = listing.folder / "host.ii"
    command = ["-E" if word == "-c" else word for word in listing.host[:-1]]
    steps.require([*command, unit], listing.cwd, listing.env)
    return placed_digest(unit.read_bytes().replace(os.fsencode(listing.folder), b""))


def placed_digest(preprocessed: bytes) -> str:
    """A digest of each line with its place, however markers and blank lines express that.

    Places count because debug information and `source_location` are made from them. That of a
    diagnostic pragma does not, and varies with the kernel before it.
    """
    hasher = hashlib.sha256()
    file, number = b"", 0
    for line in preprocessed.split(b"\n"):
        if marker := _LINE_MARKER.fullmatch(line):
            file, number = marker[2], int(marker[1])
            continue
        if line.startswith(b"#pragma GCC diagnostic "):
            hasher.update(line + b"\n")
        elif line:
            hasher.update(b"%b %d %b\n" % (file, number, line))
        number += 1
    return hasher.hexdigest()
