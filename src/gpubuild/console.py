"""What gpubuild tells the user. It all goes to stderr, so that `run` leaves stdout alone."""

import os
import re
import sys

from gpubuild.errors import GpubuildError

_LABEL_WIDTH = 8
_BOLD, _RED, _YELLOW = "1", "1;31", "1;33"
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def say(label: str, text: str) -> None:
    """Report a step, as in `build   csrc/add.cu changed`."""
    _write(f"{label:<{_LABEL_WIDTH - 1}} ", _BOLD, text.replace("\n", "\n" + " " * _LABEL_WIDTH))


def warn(text: str) -> None:
    _write("warning: ", _YELLOW, text)


def show_error(error: GpubuildError) -> None:
    _write("error: ", _RED, str(error))


def without_colour(text: str) -> str:
    return _COLOUR_CODE.sub("", text)


def _write(prefix: str, style: str, text: str) -> None:
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        prefix = f"\x1b[{style}m{prefix}\x1b[0m"
    print(prefix + text, file=sys.stderr, flush=True)
