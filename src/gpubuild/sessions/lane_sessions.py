"""The four test sessions: which GPUs each runs on, and what it builds for them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from gpubuild.base import console
from gpubuild.base.settings.loading import in_ci
from gpubuild.base.settings.model import Settings
from gpubuild.building.result import Build
from gpubuild.guest.protocol.events import GpuKind
from gpubuild.lanes import machines
from gpubuild.lanes.judging.verdict import Verdict
from gpubuild.lanes.lanes import run_tests
from gpubuild.lanes.model import Conditions, Invocation, RunFolders, TestRun
from gpubuild.lanes.provenance import provenance
from gpubuild.lanes.reports.folder import clear_reports
from gpubuild.lanes.set_apart import files_to_run_alone, script_commands
from gpubuild.machine import process
from gpubuild.machine.host.model import Host
from gpubuild.machine.limits import read_limits
from gpubuild.mock.gpus import checks_for
from gpubuild.sessions.session_settings import settings_for
from gpubuild.sessions.situation import Situation

_Build = TypeVar("_Build", bound=machines.Built)


@dataclass(frozen=True)
class _BuiltHere:
    build: Build
    host: Host
    environ: Mapping[str, str]
    settings: Settings

    @property
    def python(self) -> Path:
        return self.build.python

    def test_environ(self) -> dict[str, str]:
        return machines.test_environ(self.settings, self.build.environ)

    def library_paths(self) -> list[Path]:
        return list(self.build.library_paths)


def run_session(here: Situation, session: str, arguments: Sequence[str]) -> Verdict:
    def build_here(settings: Settings) -> _BuiltHere:
        return _BuiltHere(here.built(settings), here.host, here.environ, settings)

    with testing(here):
        built, machine, mock = built_for(here, session, build_here)
        if machine.gpus == "real":
            from gpubuild.building.verifying.device_code import require_code_for_gpus

            require_code_for_gpus(built.build)
        run = describe_run(here, session, arguments, built)
        cards = machine.cards if machine.gpus == "real" else ()
        ran_on = provenance(built.build, built.settings, here.host, here.environ, arguments, cards)
        invocation = describe_invocation(here, session, machine.gpus, ran_on)
        verdict = run_tests(run, invocation, machine, mock)
        if not verdict.passed:
            from gpubuild.building.diagnosis.loads import load_failures_in_tests

            for error in load_failures_in_tests(built.build, run.folders.reports / "junit.xml"):
                console.show_error(error)
        return verdict


@contextmanager
def testing(here: Situation) -> Iterator[None]:
    with process.signals_as_interrupts(), here.worktree.locked():
        clear_reports(here.worktree.reports)
        # A mistake in these should not wait for the build to be found.
        files_to_run_alone(here.settings)
        script_commands(here.settings)
        yield


def built_for(
    here: Situation, session: str, build: Callable[[Settings], _Build]
) -> tuple[_Build, Conditions, Callable[[], Conditions] | None]:
    """The build, the session's GPUs, and how to get the mock for its checks."""
    settings = settings_for(session, here.settings)
    if session == "test":
        built = build(settings)
        return built, machines.without_gpus(built), None
    mocking = replace(here.mocking(), settings=settings, strict=session == "test_mock")
    unmasked = replace(mocking, beside_real_gpus=True)
    if not (mocking.strict or here.mock_is_wanted()):
        here.require_real_gpus()
        devices = machines.devices_for(session, settings, len(here.gpus))
        built = build(settings)
        return built, machines.real(built, devices), partial(machines.for_checks, built, unmasked)
    # A grant of one GPU must not take away the second that checks and provocations need.
    for_checks = unmasked if here.mask_is_a_grant else mocking
    mocking = for_checks if mocking.strict else mocking
    mocking.require_possible()
    mocking.require_visible_gpus()
    devices = machines.devices_for(session, settings, len(mocking.visible_gpus))
    built = build(settings)
    machine = machines.mock(built, mocking, devices)
    return built, machine, partial(machines.for_checks, built, for_checks)


def describe_run(
    here: Situation, session: str, arguments: Sequence[str], built: machines.Products
) -> TestRun:
    settings = here.settings
    checks = checks_for(settings, built.library_paths(), strict=session == "test_mock")
    return TestRun(
        session=session,
        settings=settings,
        python=built.python,
        folders=RunFolders(here.worktree.folder),
        arguments=tuple(_seen_from(settings.project, here.called_from, w) for w in arguments),
        limits=read_limits(here.environ),
        in_ci=in_ci(here.environ),
        mock_checks=None if session == "test" else checks,
    )


def describe_invocation(
    here: Situation, session: str, gpus: GpuKind, ran_on: Mapping[str, object]
) -> Invocation:
    variables = machines.to_repeat(session, gpus, here.environ, here.settings.seed)
    return Invocation(session, here.settings.project, here.called_from, variables, ran_on)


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
