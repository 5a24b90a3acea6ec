"""Follows a file that another process appends to."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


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
