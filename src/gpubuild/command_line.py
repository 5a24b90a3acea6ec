"""What the `gpubuild` command and the nox sessions share: running a session, and its last line."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpubuild import console, github
from gpubuild.outcome import Outcome
from gpubuild.workflow import SESSIONS, Invocation


class CommandLine:
    def __init__(self, root: Path, called_from: Path) -> None:
        self._invocation = Invocation(root, called_from)
        self._step = None
        if github.is_listening():
            from gpubuild.ci.step import Step

            self._step = Step(root)

    def perform(self, name: str, arguments: Sequence[str]) -> Outcome:
        session = partial(self._invocation.perform, SESSIONS[name], arguments)
        outcome = self._step.perform(name, session) if self._step else session()
        if outcome.summary:
            console.say(name, outcome.summary)
        return outcome
