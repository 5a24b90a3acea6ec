"""The GPUs, devices and environment that each test session runs with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.loading import ENTRY_VARIABLE, extending
from gpubuild.base.settings.model import Settings
from gpubuild.base.settings.sources import variable_for
from gpubuild.guest.protocol.devices import read_devices
from gpubuild.guest.protocol.events import GpuKind
from gpubuild.guest.protocol.seeds import HASH_SEED, seeded
from gpubuild.lanes.model import Conditions
from gpubuild.machine.gpus.inventory import visible_gpus
from gpubuild.machine.gpus.real import real_gpus
from gpubuild.machine.gpus.visibility import MASKS, with_gpus_hidden
from gpubuild.machine.host.model import Host
from gpubuild.mock.gpus import Mocking

# Those that change what a test does, and cannot hold a secret.
_SETTINGS_TO_REPEAT = ("project", "mock.gpus", "mock.suppress", "test.devices", "test.timeout")


class Products(Protocol):
    @property
    def python(self) -> Path: ...
    def library_paths(self) -> list[Path]: ...


class Built(Products, Protocol):
    """A build of this process's own, or one that a Slurm job is handed."""

    @property
    def host(self) -> Host: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def environ(self) -> Mapping[str, str]: ...
    def test_environ(self) -> dict[str, str]: ...


def test_environ(settings: Settings, environ: Mapping[str, str]) -> dict[str, str]:
    """A build's `environ`, with test.env and the seed."""
    for mask in settings.test_env.keys() & MASKS:
        raise GpubuildError(
            f"test.env sets {mask}, which gpubuild sets for each worker",
            fix="set it where you run gpubuild, which then keeps inside it",
        )
    return seeded({**environ, **extending(settings.test_env, environ)}, settings.seed)


def devices_for(session: str, settings: Settings, gpu_count: int) -> tuple[str, ...]:
    """The `test.devices` setting, or its default, checked against the GPUs that there are."""
    present = ["cpu", *(f"cuda:{index}" for index in range(gpu_count))]
    multi = session == "test_multi_gpu"
    found = f"found {gpu_count} GPU{'s' * (gpu_count != 1)}"
    if multi and gpu_count < 2:
        raise GpubuildError(
            f"test_multi_gpu needs at least 2 GPUs, and {found}",
            fix="check CUDA_VISIBLE_DEVICES; or use mock ones: GPUBUILD_GPU=mock "
            "GPUBUILD_MOCK_GPUS=h100,h100",
        )
    devices = read_devices(settings.devices) or tuple(present[2:] if multi else present[:2])
    if absent := [device for device in devices if device not in present]:
        raise GpubuildError(
            f"test.devices names {absent[0]}, but this run {found}",
            fix=f"choose among {', '.join(present)}, or make more GPUs visible",
        )
    if multi and not set(devices) & set(present[2:]):
        raise GpubuildError(
            f"test.devices is {','.join(devices)}, which leaves test_multi_gpu no GPU but cuda:0",
            fix=f"add to it, as in {variable_for('test.devices')}={','.join(present[2:])}",
        )
    return devices


def without_gpus(built: Built) -> Conditions:
    return Conditions("none", (), with_gpus_hidden(built.test_environ()), devices=("cpu",))


def real(built: Built, devices: tuple[str, ...]) -> Conditions:
    # Asked again, as the free memory may have changed during the build.
    cards = real_gpus(built.host, built.environ, in_order=True)
    return Conditions(
        "real", tuple(card.name for card in cards), built.test_environ(), cards, devices
    )


def mock(built: Built, mocking: Mocking, devices: tuple[str, ...]) -> Conditions:
    environ = mocking.environ(built.test_environ(), built.library_paths())
    cards = visible_gpus(environ | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})  # The mock's only order.
    # Provoking a missing device guard takes a second GPU.
    return Conditions("mock", mocking.visible_gpus, environ, cards, devices, not mocking.strict)


def for_checks(built: Built, mocking: Mocking) -> Conditions:
    """The mock may have fewer GPUs than the machine, which test.devices was written for."""
    present = ["cpu", *(f"cuda:{index}" for index in range(len(mocking.visible_gpus)))]
    devices = [device for device in read_devices(built.settings.devices) if device in present]
    return mock(built, mocking, tuple(devices or present[:2]))


def to_repeat(
    session: str, gpus: GpuKind, environ: Mapping[str, str], seed: int | None = None
) -> dict[str, str]:
    names = [*map(variable_for, _SETTINGS_TO_REPEAT), HASH_SEED, ENTRY_VARIABLE]
    variables = {name: environ[name] for name in names if environ.get(name)}
    if environ.get(variable_for("matrix")) and ENTRY_VARIABLE not in variables:
        variables[variable_for("matrix")] = "[]"  # Any other value would have given an entry.
    if gpus != "none" and session != "test_mock":
        variables[variable_for("gpu")] = gpus
    if seed is not None:
        variables[variable_for("test.seed")] = str(seed)
    return variables
