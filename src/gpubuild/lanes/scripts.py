"""The files and scripts that the settings set apart, to run alone after the suite."""

import shlex
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.lanes.jobs import Job, show_failure
from gpubuild.lanes.records import Place, Result
from gpubuild.lanes.text import printable
from gpubuild.machine import process

_MOST_BYTES_KEPT = 20_000


def files_to_run_alone(settings: Settings) -> list[str]:
    files: list[Path] = []
    for entry in settings.alone:
        plain = settings.project / entry
        found = [plain] if plain.is_file() else _matching(settings.project, entry)
        if not found:
            raise GpubuildError(
                f"test.alone names {entry}, which matches no file in {settings.project}",
                fix="correct it: paths start from the project's folder",
            )
        files += found
    return list(dict.fromkeys(map(str, files)))


def script_commands(settings: Settings) -> dict[str, list[str]]:
    """By entry. A .py file is yet to be given its Python."""
    commands = {}
    for entry in settings.scripts:
        try:
            words = [entry] if (settings.project / entry).is_file() else shlex.split(entry)
        except ValueError as error:
            raise GpubuildError(
                f"cannot read {entry!r} in test.scripts: {error}", fix="balance its quotes"
            ) from error
        file = settings.project / words[0]
        if not file.is_file() and (words[0].endswith(".py") or "/" in words[0]):
            raise GpubuildError(
                f"test.scripts names {words[0]}, which is not in {settings.project}",
                fix="correct it: paths start from the project's folder",
            )
        commands[entry] = [str(file), *words[1:]] if file.is_file() else words
    return commands


def run_scripts(settings: Settings, job: Job) -> Iterator[Result]:
    for number, (entry, words) in enumerate(script_commands(settings).items()):
        if entry in job.orders.done:
            continue
        console.say("script", printable(entry))
        python = [str(job.python), "-X", "faulthandler"] if words[0].endswith(".py") else []
        result = _run(entry, [*python, *words], job, job.lane_folder / f"{job.name}.{number}.log")
        if result.outcome != "passed":
            show_failure(result)
        yield result


def _run(entry: str, command: list[str], job: Job, log: Path) -> Result:
    started, place = time.time(), Place(job.orders.shard, "main", job.orders.device)
    try:
        with process.running(command, env=job.environ, cwd=job.project, output=log) as child:
            if overdue := not process.ends_within(child, job.timeout or None):
                _ask_for_stacks(child)
    except GpubuildError as error:
        return Result(entry, "error", error.message, str(error), started=started, place=place)
    seconds = time.time() - started
    if not overdue and child.returncode == 0:
        return Result(entry, "passed", seconds=seconds, started=started, place=place)
    timed_out = f"the script timed out: it was stopped after {job.timeout:g} s"
    return Result(
        entry,
        "error" if overdue or child.returncode < 0 else "failed",
        timed_out if overdue else process.describe_status(child.returncode),
        output=log.read_bytes()[-_MOST_BYTES_KEPT:].decode(errors="replace"),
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


def _matching(project: Path, pattern: str) -> list[Path]:
    import glob

    names = glob.glob(pattern, root_dir=project, recursive=True)
    return sorted(project / name for name in names if (project / name).is_file())
