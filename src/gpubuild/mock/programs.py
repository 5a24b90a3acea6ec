"""Tells one compiler from another, for cache keys, without running it."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path


def identify_programs(command: Sequence[str], environ: Mapping[str, str]) -> list[object]:
    """Every word is tried, because the first may be only a wrapper such as ccache."""
    identities: list[object] = []
    for word in command:
        if found := shutil.which(word, path=environ.get("PATH")):
            program = Path(found).resolve()
            status = program.stat()
            identities.append([program, status.st_size, status.st_mtime_ns])
    return identities
