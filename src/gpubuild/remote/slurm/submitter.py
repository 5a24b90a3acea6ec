"""The side of a Slurm run that the user sees: it builds, submits, waits and merges."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gpubuild.base import cache, console
from gpubuild.base.errors import GpubuildError, build_failed_earlier
from gpubuild.base.files import remove, signature
from gpubuild.base.settings.model import Settings
from gpubuild.base.settings.sources import variable_for
from gpubuild.base.source_tree import list_files
from gpubuild.building.diagnosis.loads import load_failures_in_tests
from gpubuild.building.result import Build
from gpubuild.guest.protocol.events import GpuKind
from gpubuild.lanes.conclusion import conclude
from gpubuild.lanes.judging.records import FAILING
from gpubuild.lanes.judging.verdict import Verdict
from gpubuild.lanes.model import Invocation, TestRun, work_folder
from gpubuild.lanes.provenance import pytest_args
from gpubuild.lanes.running.assignments import show_failure
from gpubuild.machine import process
from gpubuild.remote import ledger
from gpubuild.remote.leftovers import end_leftovers
from gpubuild.remote.slurm import jobs
from gpubuild.remote.slurm.commands import JobState, gpus_in
from gpubuild.remote.slurm.merging import Merged, dead_among, job_failure, merge
from gpubuild.remote.slurm.messages import Account, Handover, Request
from gpubuild.remote.slurm.progress import LogRelay, TestProgress
from gpubuild.remote.slurm.shard import hand_over
from gpubuild.remote.slurm.waiting import UNNEEDED, wait_for
from gpubuild.sessions.lane_sessions import describe_invocation, describe_run, testing
from gpubuild.sessions.session_settings import settings_for
from gpubuild.sessions.situation import Situation

_BUILD_JOB = 0
_FAILURES_SHOWN = 20


class Submitter:
    """One command line's. Its sessions share a build, so as to wait in the queue for it once."""

    def __init__(self, here: Situation) -> None:
        self._here = here
        self._handovers: dict[str, Handover | None] = {}
        self._build: Build | None = None
        """The latest, unless a job made it."""

    def build(self) -> None:
        with process.signals_as_interrupts(), self._here.worktree.locked():
            jobs.require_slurm(self._here.settings, self._here.environ)
            self._built("build")

    def test(self, session: str, arguments: Sequence[str]) -> Verdict:
        here = self._here
        with testing(here):
            jobs.require_slurm(here.settings, here.environ)
            _require_enough_gpus(session, here)
            handover = self._built(session)
            gpus = _expected_gpus(session, settings_for(session, here.settings))
            run = describe_run(here, session, arguments, handover)
            run = replace(run, folders=replace(run.folders, run_name=ledger.unique_name("run")))
            ran_on = handover.ran_on | {"pytest_args": pytest_args(here.settings, arguments)}
            invocation = describe_invocation(here, session, gpus, ran_on)
            remove(work_folder(run.folders.reports))
            run.folders.work.mkdir(parents=True)
            shards = jobs.nodes_allocated(here.environ) or here.settings.slurm_shards
            request = replace(self._request(session, arguments), handover=handover, shards=shards)
            verdict = _Rounds(self, run, invocation, request, gpus).run_all()
            if self._build and not verdict.passed:
                for error in load_failures_in_tests(self._build, run.folders.reports / "junit.xml"):
                    console.show_error(error)
            return verdict

    def run_jobs(
        self, request: Request, numbers: Sequence[int], folder: Path, show: Callable[[], None]
    ) -> dict[int, JobState]:
        here, file = self._here, folder / f"request-{numbers[0]}.json"
        request.save(file)
        command: process.Command = [sys.executable, "-m", "gpubuild.remote.slurm.shard", file]
        environ = here.environ | {variable_for("test.seed"): str(here.settings.seed)}
        try:
            with jobs.started(command, numbers, folder, here.settings, environ) as started:
                return wait_for(started, folder, show)
        finally:
            file.unlink()  # It holds test.env's values, and CI uploads this folder.
            # A job that was killed on this machine could not remove its container.
            end_leftovers(here.settings.cache_dir, here.environ)

    def _request(self, session: str, arguments: Sequence[str]) -> Request:
        here = self._here
        return Request(session, str(here.worktree.root), str(here.called_from), list(arguments))

    def _built(self, session: str) -> Handover:
        settings = settings_for(session, self._here.settings)
        self._build = self._here.built(settings) if self._builds_here(settings) else None
        if self._build:
            return hand_over(self._build, settings, self._here.host, self._here.environ)
        if (key := _state_of(settings)) not in self._handovers:
            self._handovers[key] = None
            self._handovers[key] = self._built_in_job(session)
        if (built := self._handovers[key]) is None:
            raise build_failed_earlier()
        return built

    def _builds_here(self, settings: Settings) -> bool:
        """A login node cannot tell what GPUs the jobs will get, and may not run containers."""
        if settings.image or settings.slurm_build != "auto":
            return settings.slurm_build == "here" and not settings.image
        environ, torch = {**self._here.environ, **settings.build_env}, self._here.host.torch
        told = settings.archs or environ.get(
            "PYTORCH_ROCM_ARCH" if torch.hip else "TORCH_CUDA_ARCH_LIST"
        )
        return bool(told) or settings.gpu == "mock" or not (torch.cuda or torch.hip)

    def _built_in_job(self, session: str) -> Handover:
        logs = self._here.worktree.folder / "logs" / "slurm"
        remove(logs)
        folder = logs / ledger.unique_name("build")
        folder.mkdir(parents=True)
        console.say("slurm", "building in a job")
        relay = LogRelay(jobs.log_of(folder, _BUILD_JOB))
        ends = self.run_jobs(self._request(session, ()), [_BUILD_JOB], folder, relay)
        relay()
        account = Account.load(folder, _BUILD_JOB)
        replace(account, handover=None).save(folder, _BUILD_JOB)  # It holds test.env's values.
        if account.handover is None:
            raise next(iter(account.errors()), job_failure(folder, _BUILD_JOB, ends[_BUILD_JOB]))
        return account.handover


class _Rounds:
    """Submits shards, and then more for what those that died have left."""

    def __init__(
        self,
        submitter: Submitter,
        run: TestRun,
        invocation: Invocation,
        request: Request,
        gpus: GpuKind,
    ) -> None:
        self._submitter = submitter
        self._run = run
        self._invocation = invocation
        self._request = request
        self._gpus = gpus
        self._ends: dict[int, JobState] = {}
        self._progress = TestProgress(run.folders.work)

    def run_all(self) -> Verdict:
        try:
            return self._conclude(self._until_complete())
        except KeyboardInterrupt:
            error = GpubuildError("the run was interrupted", fix="run again to test the rest")
            console.say(self._run.session, self._conclude(self._merge(), error).summary)
            raise
        except GpubuildError as error:
            return self._conclude(self._merge(), error)

    def _until_complete(self) -> Merged:
        request, count = self._request, self._request.shards
        for requeues_left in range(self._run.settings.slurm_requeues, -1, -1):
            numbers = range(len(self._ends) + 1, len(self._ends) + 1 + count)
            # That is how they end if this process is interrupted.
            self._ends |= dict.fromkeys(numbers, JobState("CANCELLED"))
            ends = self._submitter.run_jobs(
                request, numbers, self._run.folders.work, self._progress
            )
            self._ends |= ends
            dead = {
                n: e for n, e in dead_among(ends, self._run.folders.work).items() if e != UNNEEDED
            }
            for number, end in dead.items():
                console.warn(f"shard {number} {end}")
            merged = self._merge()
            if merged.is_complete or any(record.problems for record in merged.records) or not dead:
                break
            if why_not := self._why_not_again(merged, request, list(ends.values()), requeues_left):
                number, end = next(iter(dead.items()))
                failure = job_failure(self._run.folders.work, number, end)
                merged.records[0].problems.append(
                    GpubuildError(
                        f"{failure.message}, and its tests were not requeued: {why_not}",
                        details=failure.details,
                        fix=failure.fix,
                    )
                )
                return replace(merged, job_failures=[])
            request = replace(request, done=merged.done(), finished=merged.finished)
            count = len(dead)
            console.say("slurm", "requeuing the tests that were left")
        return merged

    def _why_not_again(
        self, merged: Merged, request: Request, ends: list[JobState], requeues_left: int
    ) -> str:
        if all(end.state == "CANCELLED" for end in ends):
            return "every job was cancelled"
        if not requeues_left:
            return f"slurm.requeues is {self._run.settings.slurm_requeues}"
        suite = merged.records[0]
        if (
            suite.sharded_by_device
            and len({result.place.device for result in suite.tests} - {""}) > 1
        ):
            return "another job would run them on other devices"
        progressed = any(ids != request.done.get(lane, []) for lane, ids in merged.done().items())
        return "" if progressed or any(end.was_taken_away for end in ends) else "no test could run"

    def _merge(self) -> Merged:
        return merge(self._run, self._ends, self._gpus)

    def _conclude(self, merged: Merged, *problems: GpubuildError) -> Verdict:
        suite = merged.records[0]
        suite.problems[:0] = problems
        suite.problems += merged.job_failures
        results = [result for record in merged.records for result in record.results]
        if not merged.is_complete and not any(record.problems for record in merged.records):
            fix = f"see the jobs' logs in {self._run.folders.work}"
            suite.problems.append(
                GpubuildError("the jobs did not run every lane to its end", fix=fix)
            )
        failures = [r for r in results if r.outcome in FAILING and r.outcome != "not_run"]
        for result in failures[:_FAILURES_SHOWN]:
            show_failure(result)
        console.say("slurm", f"the jobs' logs are in {self._run.folders.work}")
        invocation = self._invocation
        accounts = (Account.load(self._run.folders.work, number) for number in self._ends)
        if gpus := next((account.gpus for account in accounts if account.gpus), None):
            invocation = replace(invocation, ran_on={**invocation.ran_on, "gpus": gpus})
        return conclude(self._run, invocation, merged.records)


def _state_of(settings: Settings) -> str:
    """Another session of the command line may have edited the project."""
    folder = settings.project
    names = (name for name in list_files(folder) if not name.endswith(".so"))  # A build's own.
    return cache.digest(settings.gpu, [(name, signature(folder / name)) for name in names])


def _expected_gpus(session: str, settings: Settings) -> GpuKind:
    if session == "test":
        return "none"
    return "mock" if settings.gpu == "mock" else "real"


def _require_enough_gpus(session: str, here: Situation) -> None:
    """Found now, and not after the wait in the queue."""
    gres = here.settings.slurm_gres
    in_allocation = jobs.nodes_allocated(here.environ)
    if session == "test_multi_gpu" and not in_allocation and gpus_in(gres) == 1:
        raise GpubuildError(
            f"test_multi_gpu needs at least 2 GPUs, and slurm.gres is {gres}, which gives a job 1",
            fix="set GPUBUILD_SLURM_GRES=gpu:2",
        )
