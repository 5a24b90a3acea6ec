"""Removes a container, which ending the engine's client does not do."""

from collections.abc import Mapping

from gpubuild import process
from gpubuild.errors import GpubuildError
from gpubuild.launch.ledger import Details

_SECONDS = 60


def remove_container(details: Details, environ: Mapping[str, str]) -> None:
    engine, name = details["engine"], details["name"]
    # Unlike docker, podman would first wait ten seconds for it to stop.
    at_once = ["--time=0"] if engine == "podman" else []
    command = [engine, "rm", "--force", "--volumes", *at_once, name]
    finished = process.capture(command, env=environ, timeout=_SECONDS)
    if not finished.ok and "no such container" not in finished.stderr.lower():
        raise GpubuildError(
            f"{engine} did not remove the container {name}",
            details=[("output", finished.tail)],
            fix=process.quoted(command),
        )
