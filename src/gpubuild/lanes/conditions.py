"""The whole environment that a session's lanes run with, from its build and its choice of GPUs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import extending
from gpubuild.base.settings.model import Settings
from gpubuild.guest.protocol.seeds import seeded
from gpubuild.lanes.gpu_choice import GpuChoice
from gpubuild.lanes.model import Conditions
from gpubuild.machine.caller import Caller
from gpubuild.machine.gpus.inventory import visible_gpus
from gpubuild.machine.gpus.real import real_gpus
from gpubuild.machine.gpus.visibility import MASKS, with_gpus_hidden
from gpubuild.machine.host.model import Host
from gpubuild.mock.gpus import MockGpus
from gpubuild.mock.set_up import on_mock


def test_environ(settings: Settings, environ: Mapping[str, str]) -> dict[str, str]:
    """A build's `environ`, with test.env and the seed."""
    for mask in settings.test_env.keys() & MASKS:
        raise GpubuildError(
            f"test.env sets {mask}, which gpubuild sets for each worker",
            fix="set it where you run gpubuild, which then keeps inside it",
        )
    return seeded({**environ, **extending(settings.test_env, environ)}, settings.seed)


def for_suite(
    choice: GpuChoice,
    environ: Mapping[str, str],
    libraries: Sequence[Path],
    settings: Settings,
    host: Host,
    caller: Caller,
) -> Conditions:
    if choice.gpus == "none":
        return Conditions("none", (), with_gpus_hidden(environ), devices=choice.devices)
    if choice.mock:
        return _on_mock(choice.mock, choice.devices, environ, libraries, settings, host, caller)
    # Asked again, as the free memory may have changed during the build.
    cards = real_gpus(host, caller.environ, in_order=True)
    return Conditions("real", tuple(card.name for card in cards), environ, cards, choice.devices)


def for_checks(
    choice: GpuChoice,
    environ: Mapping[str, str],
    libraries: Sequence[Path],
    settings: Settings,
    host: Host,
    caller: Caller,
) -> Callable[[], Conditions] | None:
    """To be called only if the suite has mock-CUDA checks, as it may have to compile the mock."""
    if choice.mock_for_checks is None:
        return None
    mock, devices = choice.mock_for_checks, choice.devices_for_checks
    return partial(_on_mock, mock, devices, environ, libraries, settings, host, caller)


def _on_mock(
    mock: MockGpus,
    devices: tuple[str, ...],
    environ: Mapping[str, str],
    libraries: Sequence[Path],
    settings: Settings,
    host: Host,
    caller: Caller,
) -> Conditions:
    mocked = on_mock(environ, mock, libraries, settings, host, caller)
    cards = visible_gpus(mocked | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})  # The mock's only order.
    # Provoking a missing device guard takes a second GPU.
    return Conditions("mock", mock.visible, mocked, cards, devices, not mock.strict)
