"""Reads the value of a setting, as people write it in TOML or in a variable."""

import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

NO = ("", "0", "false", "no", "off")
_YES = ("1", "true", "yes", "on")

# A reader takes a value as it was written, and the folder that relative paths start from.
# It raises ValueError with the kind of value that it expected.
Reader = Callable[[object, Path], object]


class BadPart(Exception):
    """What is wrong with one part of a table, worded to follow the setting's name."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    return f"did you mean `{close[0]}`?" if close else f"the settings are {', '.join(known)}"


def read_text(value: object, _: Path) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("a string")
    return str(value).strip()


def read_path(value: object, base: Path) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(read_text(value, base))))


def read_program(value: object, base: Path) -> Path:
    """A path, or a bare name that is looked up on PATH."""
    path, text = read_path(value, base), read_text(value, base)
    return path if os.sep in text or path.exists() else Path(text)


def read_words(value: object, base: Path) -> tuple[str, ...]:
    if isinstance(value, str):
        # A comma in `numpy>=1,<3` or in `pkg[a,b]` does not start a new word.
        value = (
            toml_value(value) if value[:1] == "[" else re.split(r",(?!\s*[<>=!~]|[^[]*])", value)
        )
    try:
        words = [read_text(word, base) for word in (value if isinstance(value, list) else [value])]
    except ValueError:
        raise ValueError("a list of strings") from None
    return tuple(filter(None, words))


def read_names(value: object, base: Path) -> tuple[str, ...]:
    """Of variables. A mistake is not quoted, as it may hold a secret."""
    names = read_words(value, base)
    for number, name in enumerate(names, 1):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise BadPart(
                f"has an entry, number {number}, that is not a variable's name",
                "list only names, and set their values in the environment",
            )
    return names


def read_image(value: object, base: Path) -> str:
    name = read_text(value, base)
    if name and not re.fullmatch(r"\w\S*", name):  # The engine would take `-x` for an option.
        raise ValueError('the name of an image, as in "docker.io/pytorch/pytorch:latest"')
    return name


def read_entries(value: object, base: Path) -> tuple[str, ...]:
    """Commas and lines separate them, but not the commas in a C++ signature's brackets."""
    if not isinstance(value, str) or value[:1] == "[":
        return read_words(value, base)
    entries, depth = [""], 0
    for character in value:
        depth += (character in "<(") - (character in ">)")
        if character == "\n" or (character == "," and depth <= 0):
            entries.append("")
        else:
            entries[-1] += character
    return read_words(entries, base)


def read_flag(value: object, _: Path) -> bool:
    if str(value).lower() not in (*_YES, *NO):
        raise ValueError("true or false")
    return str(value).lower() in _YES


def read_count(value: object, _: Path) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        raise ValueError("a whole number, 1 or more")
    return int(str(value))


def read_size(value: object, _: Path) -> int:
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?b?)?", str(value).strip().lower())
    if size is None or not (size[2] or float(size[1]) == 0):
        raise ValueError('a size with its unit, as in "20G", or 0')
    return int(float(size[1]) * 1024 ** ("kmgt".index(size[2] or "k") + 1))


def one_of(*choices: str) -> Reader:
    def read(value: object, _: Path) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return word

    return read


def read_variables(value: object, base: Path) -> dict[str, str]:
    expected = ValueError('a table of variables, as in { BUILD_OPS = "1" }, or NAME=value words')
    if isinstance(value, str) and value[:1] == "{":
        value = toml_value(value)
    if not isinstance(value, dict):
        words = read_words(value, base)
        if not all("=" in word for word in words):
            raise expected
        value = dict(word.split("=", 1) for word in words)
    if not all(re.fullmatch(r"\w+", name) for name in value):
        raise expected
    return {
        name: read_text(int(v) if isinstance(v, bool) else v, base) for name, v in value.items()
    }


def toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raise ValueError("valid TOML") from None


def read_whole_number(value: object, _: Path) -> int:
    if not str(value).isdecimal():
        raise ValueError("a whole number")
    return int(str(value))


def read_seconds(value: object, _: Path) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError("a number of seconds")
    return seconds


def read_arguments(value: object, base: Path) -> tuple[str, ...]:
    """A list of arguments, or a line that is split as a shell would, with nothing expanded."""
    if isinstance(value, str) and value[:1] == "[":
        value = toml_value(value)
    if not isinstance(value, str):
        read_words(value, base)  # To check them only: an argument may be empty, or end in a space.
        return tuple(map(str, value if isinstance(value, list) else [value]))
    try:
        return tuple(shlex.split(read_text(value, base)))
    except ValueError:
        raise ValueError("a list of arguments, or a line whose quotes are balanced") from None
