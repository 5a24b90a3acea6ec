"""The sessions, as nox sees them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import nox

from gpubuild import console
from gpubuild.workflow import SESSIONS, Invocation, Session

_RUN_BY_DEFAULT = ("build", "test_gpu")


def register_sessions() -> None:
    # nox has moved to the noxfile's folder by the time a session runs.
    invocation = cache(lambda called_from: Invocation(Path.cwd(), Path(called_from)))
    for name, work in SESSIONS.items():
        # nox's sessions cannot share an env, so gpubuild makes its own.
        register = nox.session(name=name, venv_backend="none", default=name in _RUN_BY_DEFAULT)
        register(_for_nox(name, work, invocation))


def _for_nox(
    name: str, work: Session, invocation: Callable[[str], Invocation]
) -> Callable[[nox.Session], None]:
    def perform(session: nox.Session) -> None:
        outcome = invocation(session.invoked_from).perform(work, session.posargs)
        if outcome.summary:
            console.say(name, outcome.summary)
        if outcome.status:
            session.error(outcome.summary or outcome.error or f"exit status {outcome.status}")

    perform.__doc__ = work.__doc__
    return perform
