"""GitHub Actions' workflow commands. Outside `reporting`, nothing here writes to the log."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

# Only the outermost gpubuild reports: not a stress trial, a Slurm job, or one that a test starts.
_NESTED = "_GPUBUILD_NESTED"


@dataclass
class _Log:
    reporting: bool = False
    folded: bool = False
    stop_token: str = ""


_log = _Log()


def is_listening() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true" and _NESTED not in os.environ


def is_reporting() -> bool:
    return _log.reporting


def for_children() -> dict[str, str]:
    return {_NESTED: "1"} if is_listening() else {}


@contextmanager
def reporting() -> Iterator[None]:
    _log.reporting = True
    try:
        yield
    finally:
        _log.reporting = False


@contextmanager
def commands_stopped() -> Iterator[None]:
    """Whatever this process and its children print in the block is only text to the runner."""
    if not _log.reporting or _log.stop_token:
        yield
        return
    # The runner reads stdout and stderr in no common order, so a stop covers only its own stream.
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    _log.stop_token = os.urandom(16).hex()
    try:
        _write(f"::stop-commands::{_log.stop_token}")
        yield
    finally:
        token, _log.stop_token = _log.stop_token, ""
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
        _write(f"\n::{token}::")


@contextmanager
def folded(title: str) -> Iterator[None]:
    with ExitStack() as stack:
        if _log.reporting and not _log.folded:  # Folds cannot nest.
            command("group", title)
            _log.folded = True
            stack.callback(_unfold)
            stack.enter_context(commands_stopped())
        yield


def command(name: str, text: str = "", properties: Mapping[str, object] | None = None) -> None:
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (properties or {}).items()
        if value
    )
    line = f"::{name}{' ' * bool(listed)}{listed}::{_escaped(text)}"
    if token := _log.stop_token:
        # A child may have left its last line unfinished.
        line = f"\n::{token}::\n{line}\n::stop-commands::{token}"
    _write(line)


def harmless(text: str) -> str:
    """For what is printed while commands are obeyed. Their older form may start mid-line."""
    if not is_listening():
        return text
    return re.sub(r"(?m)(^|\r)(\s*):(?=:)", r"\1\2: ", text).replace("##[", "## [")


def _unfold() -> None:
    _log.folded = False
    command("endgroup")


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _write(lines: str) -> None:
    sys.stderr.write(lines + "\n")
    sys.stderr.flush()
