"""The four test sessions: which GPUs each runs on, and what it builds for them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpubuild import machines, process
from gpubuild.building.plan import Plan
from gpubuild.config import in_ci
from gpubuild.host.limits import read_limits
from gpubuild.mocking import Mocking
from gpubuild.provenance import provenance
from gpubuild.running.lanes import run_tests
from gpubuild.running.model import Machine, TestRun
from gpubuild.running.reporting.reports import clear_reports
from gpubuild.running.scripts import files_to_run_alone, script_commands
from gpubuild.running.verdict import Verdict
from gpubuild.situation import Situation


def run_session(here: Situation, session: str, arguments: Sequence[str]) -> Verdict:
    with process.signals_as_interrupts(), here.worktree.locked():
        clear_reports(here.worktree.reports)
        # A mistake in these should not wait for the build to be found.
        files_to_run_alone(here.settings)
        script_commands(here.settings)
        return run_tests(*prepared(here, session, arguments))


def prepared(
    here: Situation, session: str, arguments: Sequence[str]
) -> tuple[TestRun, Machine, Callable[[], Machine] | None]:
    """The run, its GPUs, and how to get the mock for its checks."""
    plan, machine, mocking = _built_for(here, session)
    project = here.settings.project
    run = TestRun(
        session=session,
        settings=here.settings,
        python=plan.overlay.python,
        folder=here.worktree.folder,
        typed_args=tuple(_seen_from(project, here.called_from, word) for word in arguments),
        limits=read_limits(here.environ),
        in_ci=in_ci(here.environ),
        called_from=here.called_from,
        variables=machines.to_repeat(session, machine, here.environ, here.settings.seed),
        mock_checks=mocking.checks(plan.library_paths()) if mocking else None,
        ran_on=provenance(plan, arguments, machine.cards if machine.gpus == "real" else ()),
    )
    return run, machine, partial(machines.for_checks, plan, mocking) if mocking else None


def _built_for(here: Situation, session: str) -> tuple[Plan, Machine, Mocking | None]:
    if session == "test":
        plan = here.built()
        return plan, machines.without_gpus(plan), None
    mocking = here.mocking()
    if session == "test_mock":
        mocking = replace(mocking, settings=replace(here.settings, gpu="mock"), strict=True)
    elif not here.mock_is_wanted():
        here.require_real_gpus()
        devices = machines.devices_for(session, here.settings, len(here.gpus))
        plan = here.built()
        return plan, machines.real(plan, devices), replace(mocking, beside_real_gpus=True)
    mocking.require_possible()
    mocking.require_visible_gpus()
    devices = machines.devices_for(session, here.settings, len(mocking.visible_gpus))
    plan = here.built(mocking.settings)
    return plan, machines.mock(plan, mocking, devices), mocking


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
