"""Sessions under `container.image`, as seen from outside the container."""

import json
from collections.abc import Sequence
from pathlib import Path

from gpubuild.base.errors import GpubuildError, build_failed_earlier
from gpubuild.base.outcome import INTERRUPTED, Outcome
from gpubuild.base.settings.sources import variable_for
from gpubuild.sessions.session_settings import settings_for
from gpubuild.sessions.situation import Situation


class ContainedSessions:
    def __init__(self, here: Situation) -> None:
        self._here = here
        self._build_failed = False

    def perform(self, name: str, arguments: Sequence[str]) -> Outcome:
        from gpubuild.remote.containers.entering import exchange_folder, run_inside

        here, worktree = self._here, self._here.worktree
        self.prepare(name)
        if self._build_failed:
            raise build_failed_earlier()
        self._build_failed = name == "build"
        settings = settings_for(name, here.settings)
        with exchange_folder(worktree.root) as folder:
            answer = folder / "outcome.json"
            words = [answer, worktree.root, Path.cwd(), here.called_from, name, *arguments]
            status = run_inside(
                settings,
                worktree.root,
                here.called_from,
                here.environ,
                "gpubuild.sessions.inside",
                list(map(str, words)),
                with_services=name.startswith("test"),
                with_stdin=name == "run",
            )
            if status == INTERRUPTED and not answer.exists():
                raise KeyboardInterrupt  # At a terminal, Ctrl-C goes only to the container.
            said = json.loads(answer.read_bytes())
        if "fix" in said:
            raise GpubuildError(said["message"], fix=said["fix"], details=said["details"])
        self._build_failed = False
        return Outcome(**said)

    def prepare(self, name: str) -> None:
        """A test session that gets no further must leave no report to be believed."""
        from gpubuild.lanes.reports.folder import clear_reports

        with self._here.worktree.locked():  # Not for longer: the session takes the same lock.
            if name.startswith("test"):
                clear_reports(self._here.worktree.reports)

    def forwarding(self, stress_arguments: Sequence[str]) -> dict[str, str]:
        """Arms whose variables stayed outside their containers would be the same."""
        from gpubuild.sessions.stress.options import parse_options

        if not self._here.settings.image:
            return {}
        arms = parse_options(stress_arguments).variables.values()
        names = [*self._here.settings.container_env, *(name for arm in arms for name in arm)]
        return {variable_for("container.env"): ",".join(names)}
