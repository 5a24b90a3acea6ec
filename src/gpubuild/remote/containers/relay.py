"""Lets a gpubuild in a container have services started outside, where the engine is.

The one inside still decides when, and does the waiting. They talk through files in a shared
folder: NAME.start and NAME.stop from inside; NAME.started, NAME.status and NAME.stopped in answer.
"""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import write_atomically
from gpubuild.base.settings.model import Settings
from gpubuild.base.settings.services import Service
from gpubuild.remote.containers.gpus import Allotment
from gpubuild.remote.containers.services import Status, started

FOLDER_VARIABLE = "_GPUBUILD_SERVICE_RELAY"
_POLL_SECONDS = 0.05


@contextmanager
def serving(
    folder: Path, settings: Settings, environ: Mapping[str, str], gpus: Allotment
) -> Iterator[None]:
    """Outside. No service outlives the block."""
    over = threading.Event()

    def serve(service: Service) -> None:
        files = _Files(folder, service.name)
        while (request := files.read("start")) is None:
            if over.wait(_POLL_SECONDS):
                return
        try:
            given = gpus if request["gpus"] else Allotment()
            with started(service, settings, environ, given, Path(request["log"])) as status:
                files.write("started", {})
                while files.read("stop") is None and not over.wait(_POLL_SECONDS):
                    if (ended := status()) is not None:
                        files.write("status", ended)
                        break
        except GpubuildError as error:
            files.write("refused", vars(error))
        except OSError as error:
            console.warn(f"the service `{service.name}`: {error}")
        finally:
            files.write("stopped", {})

    with ExitStack() as ending:
        for service in settings.services:
            if service.needs_engine:
                thread = threading.Thread(target=serve, args=[service], daemon=True)
                thread.start()
                ending.callback(thread.join)
        ending.callback(over.set)
        yield


@contextmanager
def requested(service: Service, folder: Path, log: Path, *, with_gpus: bool) -> Iterator[Status]:
    """Inside. It is `services.started`, from afar."""
    files = _Files(folder, service.name)

    def status() -> int | None:
        is_gone = files.read("stopped") is not None
        ended: int | None = files.read("status")
        return 1 if is_gone and ended is None else ended

    files.write("start", {"log": str(log), "gpus": with_gpus})
    try:
        files.wait_for("started", "stopped")
        if files.read("started") is None:
            unknown = {"message": "it failed outside the container", "fix": "see the output above"}
            raise GpubuildError(**files.read("refused") or unknown)
        yield status
    finally:
        files.write("stop", {})
        files.wait_for("stopped")


class _Files:
    def __init__(self, folder: Path, service: str) -> None:
        self._folder, self._service = folder, service

    def write(self, kind: str, content: object) -> None:
        write_atomically(self._folder / f"{self._service}.{kind}", json.dumps(content))

    def read(self, kind: str) -> Any:
        try:
            return json.loads((self._folder / f"{self._service}.{kind}").read_bytes())
        except FileNotFoundError:
            return None

    def wait_for(self, *kinds: str) -> None:
        while all(self.read(kind) is None for kind in kinds):
            time.sleep(_POLL_SECONDS)
