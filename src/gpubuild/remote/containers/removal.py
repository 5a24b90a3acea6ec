"""Removes a container or a Compose project, which ending the engine's client does not do."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine import process, reaper
from gpubuild.remote import ledger
from gpubuild.remote.ledger import Details

_KIND = "container"
_SECONDS = 60
# podman 5's monitor inherits the client's variables, and so is ended with it. The first `rm` of
# such a container then stops it and fails.
_RETRIED = ["/bin/sh", "-c", '"$@" || exec "$@"', "sh"]


@contextmanager
def removed_afterwards(
    details: Details, cache_dir: Path, environ: Mapping[str, str]
) -> Iterator[None]:
    """`details` hold its `name`, and either its `engine` or its `compose` command."""
    command = [*_RETRIED, *_command(details)]
    reaper.leave_command(command)
    try:
        with ledger.recorded(cache_dir, _KIND, details, remove_container, environ):
            yield
    finally:
        reaper.forget_command(command)


def remove_leftover_containers(cache_dir: Path, environ: Mapping[str, str]) -> None:
    ledger.sweep(cache_dir, _KIND, remove_container, environ)


def remove_container(details: Details, environ: Mapping[str, str]) -> None:
    command = _command(details)
    # Compose would read whatever file it found in the current folder.
    finished = process.capture(
        [*_RETRIED, *command], env=environ, cwd=Path(os.sep), timeout=_SECONDS
    )
    said = finished.stderr.lower()
    if not finished.ok and "no such container" not in said and "already in progress" not in said:
        raise GpubuildError(
            f"{command[0]} did not remove {details['name']}",
            details=[("output", finished.tail)],
            fix=process.quoted(command),
        )


def _command(details: Details) -> list[str]:
    name = details["name"]
    if "compose" in details:
        down = ["down", "--volumes", "--remove-orphans", "--timeout=0"]
        return [*shlex.split(details["compose"]), f"--project-name={name}", *down]
    return [details["engine"], "rm", "--force", "--volumes", name]
