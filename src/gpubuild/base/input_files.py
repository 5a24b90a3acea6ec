"""Reads files and parses JSON and TOML, within the limits in docs/reference/settings.md.

The plugin imports this: standard library only.
"""

import json
import os
import re
import stat
import sys
from pathlib import Path
from typing import Any

from gpubuild.base.errors import GpubuildError

MAX_JSON_BYTES = 512 << 20
MAX_TOML_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_TOML_WORD = 1000

_TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"
# Each matches even if it is never closed, or else every later opening would be tried in turn.
_TOML_STRING_OR_COMMENT = (
    r'(?s)"""(?:[^\\]|\\.?)*?(?:"{3,5}|\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"(?:[^"\\\n]|\\.)*"?'
    r"|'[^'\n]*'?|#[^\n]*"
)


class PastLimit(ValueError):
    """The message says which limit."""


class _WrittenFloat(float):
    """As text it is what was written, since `8.10` and `2.10` are not `8.1` and `2.1`."""

    def __init__(self, text: str) -> None:
        self._text = text.replace("_", "")

    def __repr__(self) -> str:
        return self._text


def read_bytes(path: Path, what: str, most: int) -> bytes:
    """`what` names the file's kind in an error, as in "the report"."""
    try:
        status = path.stat()  # Before opening it, which for a pipe would wait for a writer.
        if not stat.S_ISREG(status.st_mode) and str(path.resolve()) != os.devnull:
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise _unreadable(path, what, f"it is {kind}", "give a file in its place")
        if status.st_size > most:
            raise _unreadable(
                path,
                what,
                f"it has {status.st_size:,} bytes, and the limit is {most >> 20} MiB",
                "check that it is the right file",
            )
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise _unreadable(path, what, cause, "check that path and its permissions") from error


def read_text(path: Path, what: str, most: int) -> str:
    content = read_bytes(path, what, most)
    try:
        # By its BOM, which PowerShell's `>` writes, or else as UTF-8.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper()}"
        raise _unreadable(path, what, cause, "save it as UTF-8") from error


def read_json(path: Path, what: str) -> object:
    text = read_text(path, what, MAX_JSON_BYTES)
    try:
        value = json.loads(text)
        _require_shallow(value)
    except (RecursionError, PastLimit) as error:
        raise _unreadable(path, what, _TOO_DEEP, "check that it is the right file") from error
    except ValueError as error:
        raise _unreadable(
            path, what, f"it is not JSON ({error})", "check that it is the right file, and whole"
        ) from error
    return value


def parse_toml(text: str) -> dict[str, Any]:
    """Raises a ValueError that says what is wrong."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    # The parser is quadratic in the parts of a key, and Python in the digits of a number.
    bare = re.sub(_TOML_STRING_OR_COMMENT, "s", text)
    if max(map(len, re.findall(r"\w+", bare)), default=0) > MAX_TOML_WORD:
        raise PastLimit(f"it has a number or a key of more than {MAX_TOML_WORD:,} characters")
    if any(key.count(".") > MAX_DEPTH for key in re.split(r"[\n=,]", bare)):
        raise PastLimit(_TOO_DEEP)
    try:
        table: dict[str, Any] = tomllib.loads(text, parse_float=_WrittenFloat)
    except RecursionError:
        raise PastLimit(_TOO_DEEP) from None
    _require_shallow(table)
    return table


def _require_shallow(value: object) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise PastLimit(_TOO_DEEP)


def _unreadable(path: Path, what: str, cause: str, fix: str) -> GpubuildError:
    return GpubuildError(f"cannot read {what} {path}: {cause}", fix=fix)
