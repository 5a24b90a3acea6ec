"""Takes passwords and tokens out of text that goes into a report or a generated file."""

import re
from collections.abc import Iterator, Sequence

HIDDEN = "***"

_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?#]*\?)[^\s#]+")
_SECRET_NAME = r"[\w-]*(?:token|passw(?:or)?d|secret|credentials?|creds|auth|[-_]key|apikey)"
_SECRET_OPTION = re.compile(rf"-{_SECRET_NAME}", re.I)
_SECRET_VALUE = re.compile(rf"(?<![\w-])(-{_SECRET_NAME}\s+|{_SECRET_NAME}=(?!=))\S+", re.I)
_VARIABLE = re.compile(r"((?:^|[\s,=]|^-e)[A-Za-z_]\w*=).*", re.DOTALL)


def without_secrets(text: str) -> str:
    """Hide a URL's user and query, and the value of an option such as --api-key."""
    text = _QUERY.sub(rf"\1{HIDDEN}", _USER_IN_URL.sub(f"{HIDDEN}@", text))
    return _SECRET_VALUE.sub(rf"\1{HIDDEN}", text)


def arguments_without_secrets(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        is_secret = _SECRET_OPTION.fullmatch(before) and not word.startswith("--")
        yield HIDDEN if is_secret else without_secrets(word)


def without_variable_values(word: str) -> str:
    """For an argument that may set a variable, as in `-e NAME=value` or `--export=NAME=value`."""
    return _VARIABLE.sub(rf"\1{HIDDEN}", word)
