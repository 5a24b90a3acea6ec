"""Each session as a plain function of its arguments.

Modules are imported where they are used, as a build with nothing to do is mostly imports.
"""

import os
import platform
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gpubuild import cache, console, process
from gpubuild.config import Settings, in_ci, load_settings
from gpubuild.devices.inventory import DriverError, Gpu, visible_gpus
from gpubuild.devices.visibility import with_gpus_hidden
from gpubuild.env.worktree import Worktree
from gpubuild.errors import GpubuildError
from gpubuild.host.discovery import find_host
from gpubuild.host.limits import GIB, read_limits
from gpubuild.host.model import Host
from gpubuild.mock.setup import without_mock

if TYPE_CHECKING:
    from gpubuild.building.plan import Plan
    from gpubuild.mocking import Mocking
    from gpubuild.running.lanes import Lane

_WORKER_BYTES = 2 * GIB  # A process that has imported a CUDA torch, with room to work.


@dataclass(frozen=True)
class Outcome:
    status: int = 0
    summary: str = ""
    """The last line of a test run."""
    error: str = ""
    """What stopped the session. It has been shown already."""


class Invocation:
    """One command line. Its sessions share what is found out about the machine."""

    def __init__(self, root: Path, called_from: Path) -> None:
        self._worktree = Worktree(root.resolve())
        self._called_from = called_from
        self._environ = {"PATH": os.defpath, **without_mock(os.environ)}
        self._build_failed = False

    def perform(self, session: "Session", arguments: Sequence[str]) -> Outcome:
        """Run a session, and show its failure if it has one."""
        try:
            _require_linux()
            return session(self, arguments)
        except GpubuildError as error:
            failure = error
        except OSError as error:
            failure = GpubuildError(str(error), fix="check permissions and free disk space there")
        console.show_error(failure)
        return Outcome(1, error=failure.message)

    def build(self, _: Sequence[str]) -> Outcome:
        """Build the extensions against the host's torch, install them editable, verify them."""
        with self._worktree.locked():
            self._built()
        return Outcome()

    def test(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, then run the suite with every GPU hidden."""
        from gpubuild.running.lanes import Lane

        with self._worktree.locked():
            self._clear_reports()
            plan = self._built()
            lane = Lane("none", (), with_gpus_hidden(plan.runtime_environ()))
            return self._run_tests("test", plan, arguments, lane, None)

    def test_gpu(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, run the suite on the GPUs, then run the mock-CUDA checks."""
        from gpubuild.running.lanes import Lane

        with self._worktree.locked():
            self._clear_reports()
            if self._mock_is_wanted():
                return self._test_on_mock("test_gpu", arguments, self._mocking())
            self._require_real_gpus()
            plan = self._built()
            suite = Lane("real", tuple(gpu.name for gpu in self._gpus), plan.runtime_environ())
            mocking = replace(self._mocking(), beside_real_gpus=True)
            return self._run_tests("test_gpu", plan, arguments, suite, mocking)

    def test_mock(self, arguments: Sequence[str]) -> Outcome:
        """Build if stale, then run the whole suite on the mock, with every check on."""
        with self._worktree.locked():
            self._clear_reports()
            settings = replace(self._settings, gpu="mock")
            mocking = replace(self._mocking(), settings=settings, strict=True)
            return self._test_on_mock("test_mock", arguments, mocking)

    def run(self, command: Sequence[str]) -> Outcome:
        """Build if stale, then run a command in the env: run -- python x.py."""
        if not command:
            raise GpubuildError("`run` was given no command", fix="add one: run -- python x.py")
        # `auto` falls back on the mock only where there is one to fall back on.
        on_mock = (self._settings.gpu == "mock" or self._host.torch.cuda) and self._mock_is_wanted()
        mocking = self._mocking() if on_mock else None
        if mocking:
            mocking.require_possible()
        with self._worktree.locked():
            plan = self._built()
        environ = plan.runtime_environ()
        if mocking:
            environ = mocking.environ(environ, plan.library_paths())
            names = ", ".join(mocking.visible_gpus) or "none is visible"
            console.say("run", f"on mock GPUs ({names}), not real ones")
        status = process.interactive(command, env=environ, cwd=self._called_from)
        return Outcome(status if status >= 0 else 128 - status)

    def clean(self, _: Sequence[str]) -> Outcome:
        """Remove what gpubuild made in this worktree. The shared cache stays."""
        from gpubuild.building.outputs import Outputs

        with self._worktree.locked():
            Outputs(self._worktree).remove()
            cache.remove(self._worktree.folder)
        console.say("clean", f"removed the built libraries and {self._worktree.folder}")
        return Outcome()

    @cached_property
    def _settings(self) -> Settings:
        return load_settings(self._worktree.root, self._environ)

    @cached_property
    def _host(self) -> Host:
        return find_host(self._settings, self._environ)

    @cached_property
    def _gpus(self) -> tuple[Gpu, ...]:
        return visible_gpus(self._environ) if self._host.torch.cuda else ()

    def _built(self, settings: Settings | None = None) -> "Plan":
        if self._build_failed:
            raise GpubuildError("not run, because the build failed", fix="see the error above")
        self._build_failed = True
        # Asking the host and the driver is mostly waiting, which these imports can fill.
        importing = threading.Thread(target=import_module, args=["gpubuild.building.build"])
        importing.start()
        try:
            capabilities = [gpu.capability for gpu in self._gpus]
        except DriverError as error:
            console.warn(f"{error.message}: building as if there were no GPU")
            capabilities = []
        finally:
            importing.join()
        from gpubuild.building.build import ensure_built
        from gpubuild.building.plan import make_plan

        settings = settings or self._settings
        plan = make_plan(settings, self._worktree, self._host, capabilities, self._environ)
        ensure_built(plan, lambda env: replace(self._mocking(), beside_real_gpus=True).environ(env))
        self._build_failed = False
        return plan

    def _mock_is_wanted(self) -> bool:
        if self._settings.gpu != "auto":
            return self._settings.gpu == "mock"
        if self._host.torch.hip or self._gpus:
            return False
        if self._host.torch.cuda:
            console.warn("no GPU here: using MOCK GPUs, which run the kernels on the CPU")
        return True

    def _require_real_gpus(self) -> None:
        torch = self._host.torch
        if torch.hip or self._gpus:  # NVML knows no AMD card: the lane's own verdict covers those.
            return
        mask = self._environ.get("CUDA_VISIBLE_DEVICES")
        raise GpubuildError(
            "real GPUs are required, but "
            + (
                "none is visible" if torch.cuda else f"the host's torch {torch.version} is CPU only"
            ),
            details=[
                ("why", "`gpu` is real, which is the default in CI and inside a Slurm job"),
                *([("mask", f"CUDA_VISIBLE_DEVICES={mask}")] if mask is not None else []),
            ],
            fix="use a machine with a GPU and a CUDA build of torch; or, to test on mock GPUs, "
            "set GPUBUILD_GPU=mock",
        )

    def _mocking(self) -> "Mocking":
        from gpubuild.mocking import Mocking

        return Mocking(self._settings, self._host, self._worktree.root, self._environ)

    def _test_on_mock(self, session: str, arguments: Sequence[str], mocking: "Mocking") -> Outcome:
        mocking.require_possible()
        mocking.require_visible_gpus()
        plan = self._built(mocking.settings)
        return self._run_tests(session, plan, arguments, _mock_lane(plan, mocking), mocking)

    def _clear_reports(self) -> None:
        from gpubuild.running.reports import clear_reports

        clear_reports(self._worktree.reports)

    def _run_tests(
        self,
        session: str,
        plan: "Plan",
        arguments: Sequence[str],
        suite: "Lane",
        mocking: "Mocking | None",
    ) -> Outcome:
        from gpubuild.running.lanes import TestRun, run_tests

        project = self._settings.project
        run = TestRun(
            session=session,
            python=plan.overlay.python,
            project=project,
            reports=self._worktree.reports,
            pytest_args=tuple(_seen_from(project, self._called_from, word) for word in arguments),
            workers=read_limits(self._environ).jobs(_WORKER_BYTES),
            in_ci=in_ci(self._environ),
            mock_checks=mocking.checks(plan.library_paths()) if mocking else None,
        )
        verdict = run_tests(run, suite, partial(_mock_lane, plan, mocking) if mocking else None)
        return Outcome(0 if verdict.passed else 1, verdict.summary)


Session = Callable[[Invocation, Sequence[str]], Outcome]

SESSIONS: dict[str, Session] = {
    "build": Invocation.build,
    "test_gpu": Invocation.test_gpu,
    "test_mock": Invocation.test_mock,
    "test": Invocation.test,
    "run": Invocation.run,
    "clean": Invocation.clean,
}


def _mock_lane(plan: "Plan", mocking: "Mocking") -> "Lane":
    from gpubuild.running.lanes import Lane

    environ = mocking.environ(plan.runtime_environ(), plan.library_paths())
    return Lane("mock", mocking.visible_gpus, environ)


def _require_linux() -> None:
    if platform.system() != "Linux":
        raise GpubuildError(
            f"gpubuild's sessions do not run on {platform.system()}",
            fix="use Linux, which a container or WSL provides too",
        )


def _seen_from(project: Path, called_from: Path, argument: str) -> str:
    """pytest runs in the project's folder, but the user typed a test's path where they stood."""
    path = argument.partition("::")[0]
    looks_like_path = "/" in path or path.endswith(".py")
    if (
        looks_like_path
        and os.path.exists(called_from / path)
        and not os.path.exists(project / path)
    ):
        return os.path.join(called_from, argument)
    return argument
