"""Each session as a plain function of its arguments.

Modules are imported where they are used, as a build with nothing to do is mostly imports.
"""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError, explained
from gpubuild.base.files import remove
from gpubuild.base.outcome import Outcome
from gpubuild.base.settings.model import Settings
from gpubuild.machine import process
from gpubuild.remote.leftovers import end_leftovers
from gpubuild.sessions.contained import ContainedSessions
from gpubuild.sessions.situation import Situation

if TYPE_CHECKING:
    from gpubuild.remote.slurm.submitter import Submitter


class Invocation:
    """One command line. Its sessions share what is found out about the machine."""

    def __init__(
        self, root: Path, called_from: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self._here = Situation(root, called_from)
        self._here.environ.update(variables or {})
        self._contained = ContainedSessions(self._here)

    @property
    def settings(self) -> Settings:
        return self._here.settings

    def forget_build(self) -> None:
        """Another host's build is about to replace the libraries among the sources."""
        vars(self).pop("_submitter", None)

    def perform(self, session: "Session", arguments: Sequence[str]) -> Outcome:
        """Run a session, and show its failure if it has one."""
        try:
            _require_linux()
            self._end_leftovers()
            if self._belongs_in_container(session):
                return self._contained.perform(session.__name__, arguments)
            return session(self, arguments)
        except GpubuildError as error:
            failure = error
        except OSError as error:
            failure = explained(error)
        if session is Invocation.doctor:
            from gpubuild.sessions.doctor.session import report_failure

            report_failure(failure, arguments)
        console.show_error(failure)
        return Outcome(1, error=failure.message)

    def build(self, _: Sequence[str]) -> Outcome:
        """Build the extensions against the host's torch, install them editable, verify them."""
        if self._submitter:
            self._submitter.build()
        else:
            with self._here.worktree.locked():
                self._here.built()
        return Outcome()

    def test(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, then run the suite with every GPU hidden."""
        return self._test("test", arguments)

    def test_gpu(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, run the suite on the GPUs, then run the mock-CUDA checks."""
        return self._test("test_gpu", arguments)

    def test_mock(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, then run the whole suite on the mock, with every check on."""
        return self._test("test_mock", arguments)

    def test_multi_gpu(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, then run the device-parametrized tests on the GPUs other than cuda:0."""
        return self._test("test_multi_gpu", arguments)

    def stress(self, arguments: Sequence[str]) -> Outcome:
        """Repeat a lane under two settings and compare: stress -- --runs 20 --a X=0 --b X=1."""
        from gpubuild.sessions.stress import run_stress

        # Only to make the folder: each trial takes the lock itself.
        with self._here.worktree.locked():
            root, folder = self._here.worktree.root, self._here.worktree.folder / "stress"
        return Outcome(
            *run_stress(
                arguments,
                root=root,
                called_from=self._here.called_from,
                environ=self._here.environ | self._contained.forwarding(arguments),
                folder=folder,
            )
        )

    def run(self, command: Sequence[str]) -> Outcome:
        """Build if stale, then run a command in the env: run -- python x.py."""
        from gpubuild.lanes.machines import test_environ

        if not command:
            raise GpubuildError("`run` was given no command", fix="add one: run -- python x.py")
        # `auto` falls back on the mock only where there is one to fall back on.
        on_mock = (
            self._here.settings.gpu == "mock" or self._here.host.torch.cuda
        ) and self._here.mock_is_wanted()
        mocking = self._here.mocking() if on_mock else None
        if mocking:
            mocking.require_possible()
        with self._here.worktree.locked():
            build = self._here.built()
        environ = test_environ(self._here.settings, build.environ)
        if mocking:
            environ = mocking.environ(environ, build.library_paths)
            names = ", ".join(mocking.visible_gpus) or "none is visible"
            console.say("run", f"on mock GPUs ({names}), not real ones")
        status = process.interactive(command, env=environ, cwd=self._here.called_from)
        return Outcome(status if status >= 0 else 128 - status)

    def doctor(self, arguments: Sequence[str]) -> Outcome:
        """Check the host, toolchain, driver and project: doctor -- [--json] [report.json]."""
        from gpubuild.sessions.doctor.session import run_doctor

        return run_doctor(self._here, arguments)

    def lock(self, arguments: Sequence[str]) -> Outcome:
        """Compile requirements/*.in to hashed locks: lock -- [--upgrade] [-P package]."""
        from gpubuild.sessions.lock import run_lock

        run_lock(self._here, arguments)
        return Outcome()

    def clean(self, _: Sequence[str]) -> Outcome:
        """Remove what gpubuild made in this worktree. The shared cache stays."""
        from gpubuild.building.staleness.outputs import Outputs

        with self._here.worktree.locked():
            Outputs(self._here.worktree).remove()
            remove(self._here.worktree.folder)
        console.say("clean", f"removed the built libraries and {self._here.worktree.folder}")
        return Outcome()

    def _belongs_in_container(self, session: "Session") -> bool:
        """Each Slurm job, and each trial of `stress`, enters a container of its own."""
        if session in (Invocation.clean, Invocation.stress):
            return False
        try:
            settings = self._here.settings
        except GpubuildError:
            if session is Invocation.doctor:
                return False  # It reports them as a finding.
            self._contained.prepare(session.__name__)
            raise
        never_jobs = (Invocation.run, Invocation.doctor, Invocation.lock)
        runs_here = session in never_jobs or settings.launcher == "local"
        return bool(settings.image) and runs_here

    def _end_leftovers(self) -> None:
        # A session that needs the settings reports a mistake in them, and `clean` works without.
        with suppress(GpubuildError):
            end_leftovers(self._here.settings.cache_dir, self._here.environ)

    @cached_property
    def _submitter(self) -> "Submitter | None":
        if self._here.settings.launcher != "slurm":
            return None
        from gpubuild.remote.slurm.submitter import Submitter

        return Submitter(self._here)

    def _test(self, session: str, arguments: Sequence[str]) -> Outcome:
        from gpubuild.sessions.lane_sessions import run_session

        test = self._submitter.test if self._submitter else partial(run_session, self._here)
        verdict = test(session, arguments)
        return Outcome(0 if verdict.passed else 1, verdict.summary)


Session = Callable[[Invocation, Sequence[str]], Outcome]

SESSIONS: dict[str, Session] = {
    "build": Invocation.build,
    "test_gpu": Invocation.test_gpu,
    "test_mock": Invocation.test_mock,
    "test": Invocation.test,
    "test_multi_gpu": Invocation.test_multi_gpu,
    "stress": Invocation.stress,
    "doctor": Invocation.doctor,
    "lock": Invocation.lock,
    "run": Invocation.run,
    "clean": Invocation.clean,
}


def _require_linux() -> None:
    if platform.system() != "Linux":
        raise GpubuildError(
            f"gpubuild's sessions do not run on {platform.system()}",
            fix="use Linux, which a container or WSL provides too",
        )
