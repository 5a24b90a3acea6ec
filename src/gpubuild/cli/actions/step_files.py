"""The files through which a GitHub Actions step gives its outputs and its summary."""

import os
from collections.abc import Mapping
from contextlib import suppress

from gpubuild.base import console

_SUMMARY_BYTES = 2**20  # GitHub drops the whole of a larger one.
_TOO_LONG = "\nThe rest does not fit on this page: see `summary.md` among the reports.\n"


def set_outputs(outputs: Mapping[str, object]) -> None:
    end = os.urandom(16).hex()
    entries = (
        f"{name}={value}\n" if str(value).isprintable() else f"{name}<<{end}\n{value}\n{end}\n"
        for name, value in outputs.items()
    )
    _append("GITHUB_OUTPUT", "".join(entries))


def add_summary(markdown: str) -> None:
    """A text that is too long is not cut, which could leave a code block open."""
    room = _SUMMARY_BYTES
    with suppress(OSError):
        room -= os.path.getsize(os.environ.get("GITHUB_STEP_SUMMARY", ""))
    heading = markdown.partition("\n")[0]
    for text in (f"\n{markdown}", f"\n{heading}\n{_TOO_LONG}"):
        if len(text.encode(errors="replace")) <= room:
            _append("GITHUB_STEP_SUMMARY", text)
            return


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as error:
            console.warn(f"cannot write to {variable}, {path}: {error.strerror}")
