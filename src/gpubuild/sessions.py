"""The sessions, as nox sees them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import nox

from gpubuild import console
from gpubuild.command_line import FOR_EACH_ENTRY, CommandLine
from gpubuild.config import load_settings, unknown_variables
from gpubuild.errors import GpubuildError
from gpubuild.host.matrix import Entry, entries_of
from gpubuild.workflow import SESSIONS

_RUN_BY_DEFAULT = ("build", "test_gpu")


def register_sessions() -> None:
    # nox has moved to the noxfile's folder by the time it loads that.
    command_line = cache(lambda called_from: CommandLine(Path.cwd(), Path(called_from)))
    entries = _entries()
    for name in SESSIONS:
        session = _for_nox(name, command_line)
        if entries and name in FOR_EACH_ENTRY:
            choices = [nox.param(entry, id=entry.name) for entry in entries]
            session = nox.parametrize("entry", choices)(session)
        # nox's sessions cannot share an env, so gpubuild makes its own.
        nox.session(name=name, venv_backend="none", default=name in _RUN_BY_DEFAULT)(session)


def _entries() -> list[Entry]:
    """A mistake in the settings must not keep the noxfile's other sessions from running."""
    unknown = unknown_variables(os.environ)  # The session warns of these.
    environ = {name: value for name, value in os.environ.items() if name not in unknown}
    try:
        return entries_of(load_settings(Path.cwd(), environ).matrix)
    except (GpubuildError, OSError) as error:
        console.warn(f"gpubuild's sessions will fail: {str(error).splitlines()[0]}")
        return []


def _for_nox(name: str, command_lines: Callable[[str], CommandLine]) -> Callable[..., None]:
    def perform(session: nox.Session, entry: Entry | None = None) -> None:
        command_line = command_lines(session.invoked_from)
        # A noxfile can still set GPUBUILD_MATRIX after it has registered the sessions.
        entries = [entry] if entry else command_line.entries_for(name)
        outcomes = [command_line.perform(name, session.posargs, each) for each in entries]
        for outcome in outcomes:
            if outcome.status:
                session.error(outcome.summary or outcome.error or f"exit status {outcome.status}")

    perform.__doc__ = SESSIONS[name].__doc__
    return perform
