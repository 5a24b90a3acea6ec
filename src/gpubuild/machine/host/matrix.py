"""The entries of the `matrix` setting. Each is pip's arguments for a torch, and has a name."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from gpubuild.base.settings.loading import ENTRY_VARIABLE
from gpubuild.base.settings.sources import variable_for
from gpubuild.machine.host.model import Torch

EXACT_TORCH = r"^torch\s*==[^*]*$|(^|/)torch-[^/]*\.whl"

# Not compiled, as every command imports this. Any part of a URL but these may be a token.
_CHANNEL = r"nightly|test|cpu|xpu|cu\d{2,4}|rocm\d[\d.]{0,6}"
_TORCH = r"(?i)torch\s*(?:\[[^]]*])?\s*([<>=!~][^;]*)?(;.*)?"
_WHEEL = r"(?:.*/)?torch-([\w.+]+)-[^/]*\.whl([?#].*)?"
_CLAUSE = r"([<>=!~]+)\s*([\w.+]*\w)"
_OPERATORS = {">=": "ge", ">": "gt", "<=": "le", "<": "lt", "!=": "not", "~=": "like"}


class Entry(NamedTuple):
    name: str
    """As in torch-2.14.1 or torch-nightly-cu130. It can be a folder's name."""
    arguments: str

    @property
    def variables(self) -> dict[str, str]:
        """They choose this entry, also in a Slurm job, a container or a trial of `stress`."""
        matrix = json.dumps([self.arguments], ensure_ascii=False)
        return {variable_for("matrix"): matrix, ENTRY_VARIABLE: self.name}


def entries_of(matrix: Sequence[str]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for arguments in dict.fromkeys(matrix):
        plain = "-".join(dict.fromkeys(["torch", *_name_parts(arguments)]))
        names = [plain, *(f"{plain}-{number}" for number in range(2, len(entries) + 2))]
        name = next(name for name in names if name not in entries)
        entries[name] = Entry(name, arguments)
    return list(entries.values())


def unmet_channel(arguments: str, torch: Torch) -> str | None:
    """Such as `nightly` or `cu130`, if the entry asks for that kind of torch and this is not one.

    When an index is down or lacks a wheel, pip takes one from any other source that it knows.
    """
    words = shlex.split(re.sub(r"--index-url(=|\s+)", "-i ", arguments))
    is_pinned = any(re.search(EXACT_TORCH, word) for word in words)
    # Beside an exact torch, an extra index may be meant for another package.
    urls = [word for before, word in pairwise(["", *words]) if before == "-i" or not is_pinned]
    asked = [channel for url in urls for channel in _channels(url)]
    if "nightly" in asked and "dev" not in torch.version:
        return "nightly"
    flavours = [channel for channel in asked if channel.startswith(("cpu", "cu", "rocm"))]
    cuda = "cu" + torch.cuda.replace(".", "") if torch.cuda else "cpu"
    if any(each.startswith("rocm") if torch.hip else each == cuda for each in flavours):
        return None
    return next(iter(flavours), None)


def _name_parts(arguments: str) -> Iterator[str]:
    try:
        words = shlex.split(arguments)
    except ValueError:  # Making its host says what is wrong.
        return
    channels: list[str] = []
    for word in words:
        if wheel := re.fullmatch(_WHEEL, unquote(word)):
            yield wheel[1]
        elif torch := re.fullmatch(_TORCH, word):
            for operator, version in re.findall(_CLAUSE, torch[1] or ""):
                yield _OPERATORS.get(operator, "") + version
        else:
            channels += _channels(word)
    if "--pre" in words and "nightly" not in channels:
        yield "pre"
    yield from channels


def _channels(word: str) -> list[str]:
    path = re.sub(r".*://(.*@)?[^/]*|[?#].*", "", word) if "://" in word else ""
    return [part for part in path.split("/") if re.fullmatch(_CHANNEL, part)]
