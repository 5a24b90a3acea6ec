"""The sessions, as nox sees them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import nox

from gpubuild.command_line import CommandLine
from gpubuild.workflow import SESSIONS, Session

_RUN_BY_DEFAULT = ("build", "test_gpu")


def register_sessions() -> None:
    # nox has moved to the noxfile's folder by the time a session runs.
    command_line = cache(lambda called_from: CommandLine(Path.cwd(), Path(called_from)))
    for name, work in SESSIONS.items():
        # nox's sessions cannot share an env, so gpubuild makes its own.
        register = nox.session(name=name, venv_backend="none", default=name in _RUN_BY_DEFAULT)
        register(_for_nox(name, work, command_line))


def _for_nox(
    name: str, work: Session, command_line: Callable[[str], CommandLine]
) -> Callable[[nox.Session], None]:
    def perform(session: nox.Session) -> None:
        outcome = command_line(session.invoked_from).perform(name, session.posargs)
        if outcome.status:
            session.error(outcome.summary or outcome.error or f"exit status {outcome.status}")

    perform.__doc__ = work.__doc__
    return perform
