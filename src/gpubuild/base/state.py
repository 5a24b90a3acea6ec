"""What gpubuild notes down between runs, as versioned JSON."""

import json
from pathlib import Path
from typing import Any

from gpubuild.base import input_files
from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import write_atomically


def save_state(path: Path, version: int, state: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **state}, default=str))


def load_state(path: Path, version: int) -> dict[str, Any] | None:
    """Read what `save_state` wrote. State can be made again, so anything unusable is None."""
    try:
        state = input_files.read_json(path, "the state file")
    except GpubuildError:
        return None
    if not isinstance(state, dict) or state.pop("format", None) != version:
        return None
    return state
