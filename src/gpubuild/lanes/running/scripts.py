"""Runs the programs that test.scripts names. Each counts as one test."""

import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.base.tail import last_bytes
from gpubuild.lanes.judging.records import Place, Result
from gpubuild.lanes.running.assignments import Assignment, show_failure
from gpubuild.lanes.set_apart import script_commands
from gpubuild.lanes.text import printable
from gpubuild.machine import process

_MOST_BYTES_KEPT = 20_000


def run_scripts(settings: Settings, assignment: Assignment) -> Iterator[Result]:
    for number, (entry, words) in enumerate(script_commands(settings).items()):
        if entry in assignment.orders.done:
            continue
        console.say("script", printable(entry))
        python = [str(assignment.python), "-X", "faulthandler"] if words[0].endswith(".py") else []
        result = _run(
            entry,
            [*python, *words],
            assignment,
            assignment.lane_folder / f"{assignment.name}.{number}.log",
        )
        if result.outcome != "passed":
            show_failure(result)
        yield result


def _run(entry: str, command: list[str], assignment: Assignment, log: Path) -> Result:
    started, place = time.time(), Place(assignment.orders.shard, "main", assignment.orders.device)
    try:
        with process.running(
            command, env=assignment.environ, cwd=assignment.project, output=log
        ) as child:
            if overdue := not process.ends_within(child, assignment.timeout or None):
                _ask_for_stacks(child)
    except GpubuildError as error:
        return Result(entry, "error", error.message, str(error), started=started, place=place)
    seconds = time.time() - started
    if not overdue and child.returncode == 0:
        return Result(entry, "passed", seconds=seconds, started=started, place=place)
    timed_out = f"the script timed out: it was stopped after {assignment.timeout:g} s"
    return Result(
        entry,
        "error" if overdue or child.returncode < 0 else "failed",
        timed_out if overdue else process.describe_status(child.returncode),
        output=last_bytes(log, _MOST_BYTES_KEPT).decode(errors="replace"),
        seconds=seconds,
        started=started,
        place=place,
        cause="timeout" if overdue else "crash" if child.returncode < 0 else "",
    )


def _ask_for_stacks(child: "subprocess.Popen[bytes]") -> None:
    """Python's faulthandler prints them on an abort. A core file is not wanted."""
    import resource

    with suppress(OSError):
        resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
        child.send_signal(signal.SIGABRT)
    process.ends_within(child, 1)
