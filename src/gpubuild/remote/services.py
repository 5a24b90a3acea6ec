"""Starts a test session's service that is a container, from inside a container too."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from gpubuild.base.settings.model import Settings
from gpubuild.base.settings.services import Service
from gpubuild.guest.mock import variables
from gpubuild.mock.environment import without_mock


def start_container(
    service: Service, settings: Settings, environ: Mapping[str, str], log: Path
) -> AbstractContextManager[Callable[[], int | None]]:
    """It gets the real GPUs that the tests have."""
    from gpubuild.remote.containers import gpus, relay, services  # Few runs need them.

    with_gpus = variables.PROFILES not in environ and environ.get("CUDA_VISIBLE_DEVICES") != ""
    if folder := environ.get(relay.FOLDER_VARIABLE):
        return relay.requested(service, Path(folder), log, with_gpus=with_gpus)
    allotted = gpus.allot(environ) if with_gpus else gpus.Allotment()
    return services.started(service, settings, without_mock(environ), allotted, log)
