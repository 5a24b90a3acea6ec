"""The `lock` session."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import write_atomically
from gpubuild.base.outcome import Outcome
from gpubuild.base.settings.model import Settings
from gpubuild.machine import process
from gpubuild.machine.caller import Caller
from gpubuild.machine.facts import Machine
from gpubuild.machine.locking.locker import Locker
from gpubuild.machine.locking.options import Options, help_text, parse_options
from gpubuild.machine.locking.sources import find_sources, old_pins, require_generated
from gpubuild.machine.requirements.model import Wanted


def lock(arguments: Sequence[str], settings: Settings, caller: Caller, machine: Machine) -> Outcome:
    options = parse_options(arguments)
    if options.wants_help:
        print(help_text(), end="")
        return Outcome()
    sources, installed = find_sources(settings)
    with (
        process.signals_as_interrupts(),
        caller.worktree.locked(),
        tempfile.TemporaryDirectory(prefix="gpubuild-") as folder,
    ):
        old = {
            source: _pins_to_keep(source, settings.project, caller.environ, options)
            for source in sources
        }
        locker = Locker(settings, caller, machine.host, options, Path(folder), old, installed)
        with _all_or_none([source.with_suffix(".txt") for source in sources]):
            locker.lock_all()
    locker.report()
    return Outcome()


def _pins_to_keep(
    source: Path, project: Path, environ: Mapping[str, str], options: Options
) -> list[Wanted]:
    lock = source.with_suffix(".txt")
    if not options.force:
        require_generated(lock, project, environ)
    try:
        return old_pins(lock, project, environ)
    except GpubuildError as error:
        if options.upgrade:
            return []
        fix = "repair it, as after a merge; or give up its pins with `gpubuild lock --upgrade`"
        raise GpubuildError(error.message, details=error.details, fix=fix) from error


@contextmanager
def _all_or_none(locks: Sequence[Path]) -> Iterator[None]:
    """A lock is written at once, as the next .in file may include it."""
    before = {lock.resolve(): lock.read_bytes() if lock.exists() else None for lock in locks}
    try:
        yield
    except BaseException:
        for lock, content in before.items():
            if content is None:
                lock.unlink(missing_ok=True)
            elif lock.read_bytes() != content:
                write_atomically(lock, content.decode(errors="surrogateescape"))
        raise
