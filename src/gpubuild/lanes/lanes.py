"""Runs a session's lanes in turn: the suite, then what must not share a process or a GPU."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpubuild.base import console, github
from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove, write_atomically
from gpubuild.guest.protocol.lanes import ALONE, CHECKS, SCRIPTS, SUITE, lane_with_gpus
from gpubuild.guest.sharing.claims import Claims
from gpubuild.guest.sharing.history import file_of
from gpubuild.lanes import placement, shards
from gpubuild.lanes.accounting import account_for
from gpubuild.lanes.conclusion import conclude
from gpubuild.lanes.jobs import Job, JobRunner
from gpubuild.lanes.model import Machine, TestRun, work_folder
from gpubuild.lanes.passes import pass_folders, read_passes
from gpubuild.lanes.records import LaneRecord
from gpubuild.lanes.scripts import files_to_run_alone, run_scripts
from gpubuild.lanes.verdict import Verdict, describe_gpus, skipped_modules

_GPUS_MARKER = re.compile(rb"\bmark\.gpus\(\s*(?:\w+\s*=\s*)?(\d+)")


def run_tests(run: TestRun, machine: Machine, mock: Callable[[], Machine] | None) -> Verdict:
    """Run the lanes and write the reports, even on Ctrl-C. `mock` is called only if needed."""
    remove(work_folder(run.reports))
    lanes = Lanes(run, machine, mock)

    def concluded() -> Verdict:
        lanes.suite.problems += lanes.troubles
        return conclude(run, lanes.records, has_checks=mock is not None)

    try:
        lanes.run_all()
    except KeyboardInterrupt:
        if not any(record.problems for record in lanes.records):
            fix = "run again to test the rest"
            lanes.troubles.append(GpubuildError("the run was interrupted", fix=fix))
        console.say(run.session, concluded().summary)
        raise
    except GpubuildError as error:
        lanes.troubles.append(error)
    return concluded()


class Lanes:
    """Shards share the suite by batches. Each other lane goes whole to the first that wants it."""

    def __init__(
        self,
        run: TestRun,
        machine: Machine,
        mock: Callable[[], Machine] | None,
        on_change: Callable[["Lanes"], None] = lambda lanes: None,
    ) -> None:
        self._run = run
        self._machine = machine
        self._mock = mock
        self._on_change = on_change
        self._alone = files_to_run_alone(run.settings)
        self.suite = LaneRecord(SUITE, machine.gpus, machine.gpu_names)
        self.records = [self.suite]
        self.troubles: list[GpubuildError] = []
        """The problems that no pytest process has recorded."""
        self.wanted: list[str] = []
        self.finished: list[str] = []

    def run_all(self) -> None:
        from gpubuild.lanes.services import running_services

        run, machine = self._run, self._machine
        write_atomically(placement.launch_log(run), "")
        environ = placement.environ_with_every_gpu(run, machine)
        logs = run.work / f"{run.prefix}services"
        with running_services(run.settings, environ=environ, logs=logs) as up:
            if run.session == shards.SESSION:
                steps = [self._shards]
            else:
                steps = [self._suite, self._own_gpus, self._files, self._scripts, self._checks]
            for step in steps:
                # To a shard, the tests that others took look as if they were lost.
                if not any(r.problems if run.share else r.cut_short for r in self.records):
                    step()
                    self.finished = [record.name for record in self.records[1:]]
                    self._on_change(self)
            self.troubles += up.problems()

    def _takes(self, lane: str) -> bool:
        self.wanted.append(lane)
        if (share := self._run.share) is None:
            return True
        return lane not in share.finished and Claims(share.queue / "lanes", share.name).claim(lane)

    def _suite(self) -> None:
        with (
            placement.spread_over_gpus(self._run, self._machine, SUITE) as job,
            self._recording(self.suite, "the suite"),
        ):
            self.suite.hid_gpus = len(job.orders.seats) > 1
            self._without_alone_files(job)

    def _shards(self) -> None:
        devices = ", ".join(shards.shard_devices(self._machine))
        self.suite.sharded_by_device = True
        for file in self._alone:
            name = os.path.relpath(file, self._run.settings.project)
            self.suite.opted_out[name] = "it is in test.alone"
        with self._recording(self.suite, f"shards for {devices}"):
            shards.run_shards(self._run, self._machine, self._alone)

    def _own_gpus(self) -> None:
        # A module may skip itself in a worker, which sees one GPU, for wanting more.
        files = (Path(self.suite.rootdir, file_of(m.id)) for m in skipped_modules(self.suite))
        marked = {n for f in files if f.is_file() for n in _GPUS_MARKER.findall(f.read_bytes())}
        available = len(placement.usable_together(self._machine))
        for count in range(1, available + 1):
            lane = lane_with_gpus(count)
            is_wanted = lane in self.suite.functions or str(count).encode() in marked
            if is_wanted and self._takes(lane):
                with (
                    self._recording(self._new(lane), f"the tests marked {lane}"),
                    placement.on_own_gpus(self._run, self._machine, lane, count) as job,
                ):
                    self._without_alone_files(job)

    def _files(self) -> None:
        if self._alone and self._takes(ALONE):
            with self._recording(self._new(ALONE), "the files that run alone"):
                job = placement.with_every_gpu(self._run, self._machine, ALONE)
                _run_each_alone(job, self._alone)

    def _scripts(self) -> None:
        settings = self._run.settings
        if settings.scripts and self.suite.by_hand:
            console.say("script", "test.scripts are left out, as the command line picked the tests")
        elif settings.scripts and self._takes(SCRIPTS):
            job = placement.with_every_gpu(self._run, self._machine, SCRIPTS)
            record = self._new(SCRIPTS)
            for result in run_scripts(settings, job):
                record.tests.append(result)
                self._on_change(self)

    def _checks(self) -> None:
        in_suite = CHECKS in self.suite.functions
        holding = {
            Path(record.rootdir, file_of(function)).resolve()
            for record in self.records
            if record.name == ALONE
            for function in record.functions.get(CHECKS, ())
        }
        in_alone = [file for file in self._alone if Path(file).resolve() in holding]
        # A module that real GPUs skip, say for being too few, may hold checks.
        hidden = self.suite.gpus == "real" and skipped_modules(self.suite)
        files = self._alone if self._run.share else in_alone  # Another shard may have run those.
        if self._mock is None or not (in_suite or files or hidden) or not self._takes(CHECKS):
            return
        record = LaneRecord(CHECKS, "mock", ())
        self.records.append(record)
        try:
            mock = replace(self._mock(), hides_gpus=False)
        except GpubuildError as error:
            if in_suite or in_alone:
                self.troubles.append(error)
            else:
                console.warn(
                    f"skipped modules were not searched for mock-CUDA checks: {error.message}"
                )
            return
        record.gpu_names = mock.gpu_names
        job = placement.with_every_gpu(self._run, mock, CHECKS)
        with self._recording(record, "the mock-CUDA checks"):
            if in_suite or hidden:
                self._without_alone_files(job)
            _run_each_alone(job, files)

    def _without_alone_files(self, job: Job) -> None:
        JobRunner(replace(job, orders=replace(job.orders, without_files=self._alone))).run()

    def _new(self, lane: str) -> LaneRecord:
        self.records.append(LaneRecord(lane, self._machine.gpus, self._machine.gpu_names))
        return self.records[-1]

    @contextmanager
    def _recording(self, record: LaneRecord, what: str) -> Iterator[None]:
        caveat = ": kernels run on the CPU" if record.gpus == "mock" else ""
        console.say("test", f"{what} {describe_gpus(record)}{caveat}")
        self._on_change(self)
        try:
            with github.folded(f"pytest: {what}"):
                yield
        finally:
            folders = pass_folders(self._run.lane_folder(record.name), self._run.prefix)
            account_for(record, list(read_passes(folders)))


def _run_each_alone(job: Job, files: list[str]) -> None:
    for number, file in enumerate(files):
        orders = replace(job.orders, only_file=file, serial=True)
        JobRunner(replace(job, name=f"{job.name}-file{number:03}", orders=orders)).run()
