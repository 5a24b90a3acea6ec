"""Reads the container in which nvcc embeds device code, and picks the PTX that a card would run."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.mock.ptx.errors import Malformed, TooBig, Unsupported

_MAGIC = 0xBA55ED50
_HEADER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
# kind, header size, payload size, compressed size, arch, flags, uncompressed size
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX_KIND = 1
_LZ4, _ZSTD = 0x2000, 0x8000
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
MAX_FATBIN_BYTES = 2 << 30
MAX_PTX_BYTES = 1 << 30


@dataclass(frozen=True)
class Image:
    """One module's PTX, as it is stored."""

    arch: int
    flags: int
    payload: bytes
    text_bytes: int

    @property
    def suffix(self) -> str:
        return "a" if self.flags & _ARCH_SPECIFIC else "f" if self.flags & _FAMILY_SPECIFIC else ""

    @property
    def target(self) -> str:
        return f"compute_{self.arch}{self.suffix}"

    def runs_on(self, arch: int) -> bool:
        if self.suffix == "a":
            return arch == self.arch
        return arch >= self.arch and (not self.suffix or arch // 10 == self.arch // 10)

    def text(self) -> bytes:
        return self._decompress().rstrip(b"\0")

    def _decompress(self) -> bytes:
        is_compressed = self.flags & (_ZSTD | _LZ4)
        if (size := self.text_bytes if is_compressed else len(self.payload)) > MAX_PTX_BYTES:
            raise TooBig("the PTX of one source file", size, MAX_PTX_BYTES)
        if not is_compressed:
            return self.payload
        text = self._unzstd() if self.flags & _ZSTD else self._unlz4()
        if len(text) != self.text_bytes:
            raise Malformed(f"the fatbin's PTX has {len(text)} bytes, not {self.text_bytes}")
        return text

    def _unzstd(self) -> bytes:
        import zstandard

        try:
            return zstandard.ZstdDecompressor().stream_reader(self.payload).read(self.text_bytes)
        except zstandard.ZstdError as error:
            raise Malformed(f"cannot decompress the fatbin's PTX: {error}") from error

    def _unlz4(self) -> bytes:
        import lz4.block

        try:
            return bytes(lz4.block.decompress(self.payload, uncompressed_size=self.text_bytes))
        except (lz4.block.LZ4BlockError, OverflowError) as error:
            raise Malformed(f"cannot decompress the fatbin's PTX: {error}") from error


def read_images(file: Path, offset: int) -> list[Image]:
    """The PTX in the container that starts at `offset`."""
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            header = stream.read(_HEADER.size)
            magic, header_bytes, entry_bytes = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
            if magic != _MAGIC or header_bytes < _HEADER.size:
                raise Malformed(f"there is no fatbin at byte {offset} of {file}")
            if offset + header_bytes + entry_bytes > os.fstat(stream.fileno()).st_size:
                raise Malformed(f"the fatbin at byte {offset} of {file} is cut short")
            if entry_bytes > MAX_FATBIN_BYTES:
                raise TooBig(
                    f"the fatbin at byte {offset} of {file}", entry_bytes, MAX_FATBIN_BYTES
                )
            stream.seek(offset + header_bytes)
            return list(_images(stream.read(entry_bytes)))
    except OSError as error:
        raise Malformed(f"cannot read {file}: {error.strerror}") from error


def offsets_in(section: bytes) -> Iterator[int]:
    """Where the containers start in a library's .nv_fatbin."""
    magic, position = _MAGIC.to_bytes(4, "little"), 0
    while 0 <= (position := section.find(magic, position)) <= len(section) - _HEADER.size:
        _, header_bytes, entry_bytes = _HEADER.unpack_from(section, position)
        yield position
        position += max(header_bytes + entry_bytes, len(magic))


def _images(entries: bytes) -> Iterator[Image]:
    position = 0
    while position < len(entries):
        header = entries[position : position + _ENTRY.size].ljust(_ENTRY.size, b"\0")
        kind, header_bytes, stored, compressed, arch, flags, text_bytes = _ENTRY.unpack(header)
        start = position + header_bytes
        position = start + stored
        if header_bytes < _ENTRY.size or position > len(entries) or compressed > stored:
            raise Malformed("an entry of the fatbin has impossible sizes")
        if kind == _PTX_KIND:
            yield Image(arch, flags, entries[start : start + (compressed or stored)], text_bytes)


def best_for(images: Sequence[Image], arch: int) -> list[Image]:
    """The images of the newest target that the card can run. Linked code has several."""
    if not images:
        raise Unsupported(
            f"the extension holds no PTX; add -gencode=arch=compute_{arch},code=compute_{arch} "
            "to its nvcc flags"
        )
    usable = [image for image in images if image.runs_on(arch)]
    if not usable:
        targets = ", ".join(sorted({image.target for image in images}))
        newer = "newer than" if all(image.arch > arch for image in images) else "not for"
        raise Unsupported(
            f"the extension's only PTX ({targets}) is {newer} the mock's sm_{arch} card; "
            "choose a card that can run it with the `mock.gpus` setting"
        )
    best = max(usable, key=lambda image: (image.arch, image.suffix == "a", image.suffix == "f"))
    return [image for image in usable if image.target == best.target]
