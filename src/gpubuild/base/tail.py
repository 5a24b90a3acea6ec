"""Reads the end of a file that another process appends to."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


def last_bytes(file: Path, most: int) -> bytes:
    with file.open("rb") as source:
        source.seek(max(0, source.seek(0, os.SEEK_END) - most))
        return source.read(most)


@dataclass
class Tail:
    file: Path
    _offset: int = 0

    def new_lines(self) -> list[bytes]:
        """Whole ones only. It opens the file each time, since NFS may give a stale size."""
        with suppress(FileNotFoundError), self.file.open("rb") as source:
            source.seek(self._offset)
            lines = source.read().split(b"\n")[:-1]
            self._offset += sum(map(len, lines)) + len(lines)
            return lines
        return []
