"""The parts of the keys under which the mock's compiled code is cached."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def identify_programs(command: Sequence[str], environ: Mapping[str, str]) -> list[object]:
    """Without running any. Every word is tried, as the first may be a wrapper such as ccache."""
    identities: list[object] = []
    for word in command:
        if found := shutil.which(word, path=environ.get("PATH")):
            program = Path(found).resolve()
            status = program.stat()
            identities.append([program, status.st_size, status.st_mtime_ns])
    return identities


def digest_of(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()
