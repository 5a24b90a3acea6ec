"""Gives a job its GPUs, and its share of the machine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.errors import GpubuildError
from gpubuild.guest.mock import variables
from gpubuild.guest.protocol.devices import RUN_DEVICES
from gpubuild.guest.protocol.lanes import SUITE
from gpubuild.guest.protocol.orders import Orders, Seating
from gpubuild.guest.sharing import leases
from gpubuild.lanes.jobs import Job
from gpubuild.lanes.model import Machine, TestRun
from gpubuild.machine.gpus.capacity import is_closed, room_for_workers
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.gpus.visibility import showing
from gpubuild.machine.limits import GIB

_WORKER_BYTES = 2 * GIB  # A process that has imported a CUDA torch, with room to work.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def environ_with_every_gpu(run: TestRun, machine: Machine, device: str = "") -> dict[str, str]:
    """It shows all that the caller sees. Other libraries are pinned to `device`."""
    environ = {**machine.environ, RUN_DEVICES: ",".join(machine.devices)}
    if used := [device] if device else machine.gpu_devices:
        environ |= _pins(run, machine.card_of(used[0]), seen_as=used[0])
    if machine.gpus == "mock":
        environ[variables.LAUNCHED] = str(launch_log(run))
    return environ


def with_every_gpu(run: TestRun, machine: Machine, lane: str, device: str = "") -> Job:
    environ = environ_with_every_gpu(run, machine, device)
    # Each of these libraries falls back on OMP_NUM_THREADS.
    threads = [] if environ.get("OMP_NUM_THREADS") else _THREAD_VARIABLES
    orders = Orders(
        lane,
        machine.gpus,
        gpu_count=len(usable_together(machine)),
        device=device or ",".join(machine.gpu_devices),
        typed_args=list(run.typed_args),
        # test_mock is there to meet many faults, and a fresh process costs seconds.
        replaces_broken=machine.gpus == "real" or (machine.gpus == "mock" and machine.hides_gpus),
        worth=run.workers_worth(machine.gpus).get(selection_key(run, lane), 0),
        cpus=run.limits.cpus,
        thread_variables=[name for name in threads if not environ.get(name)],
        caches=str(run.folder / "caches" / machine.gpus),
        history=str(run.history_file(machine.gpus)),
    )
    if share := run.share:
        orders = replace(orders, shard=share.name, done=share.done.get(lane, []))
        if lane == SUITE:
            worth = orders.worth // share.count
            orders = replace(orders, queue=str(share.queue), shards=share.count, worth=worth)
    settings = run.settings
    job = Job(
        run.prefix + lane,
        orders,
        environ,
        run.python,
        run.pytest_args,
        settings.project,
        run.lane_folder(lane),
        settings.timeout,
        settings.retries,
    )
    return _limited(job, run, machine, gpu_room=None)


@contextmanager
def spread_over_gpus(run: TestRun, machine: Machine, lane: str) -> Iterator[Job]:
    """A job whose workers each see one GPU, unless the run names others than cuda:0."""
    job = with_every_gpu(run, machine, lane)
    if not machine.cards:
        yield job
    elif not machine.hides_gpus or _names_other_gpus(machine):
        rooms = [room_on(run, machine.card_of(device)) for device in machine.gpu_devices]
        yield _limited(job, run, machine, min(rooms, default=None))
    else:
        rooms = room_for_workers(machine.cards, run.settings.gpu_memory)
        seats = {
            card.uuid: Seating(
                room=room, device=machine.device_of(card), variables=_showing(run, [card])
            )
            for card, room in zip(machine.cards, rooms, strict=True)
        }
        with leases_for(run, machine) as held:
            first = seats[held.take_seat(dict(zip(seats, rooms, strict=True)))]
            folder = str(_lease_folder(run, machine))
            orders = replace(job.orders, seats=seats, leases=folder, device=first["device"])
            job = replace(job, orders=orders, environ={**job.environ, **first["variables"]})
            yield _limited(job, run, machine, sum(rooms))


@contextmanager
def on_own_gpus(run: TestRun, machine: Machine, lane: str, count: int) -> Iterator[Job]:
    """A serial job with `count` GPUs that no other run uses meanwhile."""
    job = with_every_gpu(run, machine, lane)
    job = replace(job, orders=replace(job.orders, serial=True))
    if not machine.hides_gpus:
        yield job
        return
    usable = sorted(usable_together(machine), key=lambda card: -(card.free_bytes or 0) // GIB)
    by_uuid = {card.uuid: card for card in usable if not is_closed(card)}
    if len(by_uuid) < count:
        room_for_workers(list(filter(is_closed, usable)), 0)  # It raises, and says why.
    with leases_for(run, machine) as held:
        cards = [by_uuid[uuid] for uuid in held.reserve(list(by_uuid), count)]
        environ = {**job.environ, **_showing(run, cards)}
        if _names_other_gpus(machine):  # They are numbered from 0 again.
            cpu = [device for device in machine.devices if device == "cpu"]
            environ[RUN_DEVICES] = ",".join([*cpu, *(f"cuda:{n}" for n in range(count))])
        device = ",".join(map(machine.device_of, cards))
        yield replace(job, environ=environ, orders=replace(job.orders, device=device))


def room_on(run: TestRun, card: Gpu) -> int:
    """Fails if it is too full, as no other GPU will do."""
    return room_for_workers([card], run.settings.gpu_memory)[0]


def leases_for(run: TestRun, machine: Machine, *, wait: bool = True) -> leases.Leases:
    # Each process has the mock's GPUs to itself, so there is nothing to wait for.
    return leases.Leases(_lease_folder(run, machine), wait=wait and machine.gpus == "real")


def launch_log(run: TestRun) -> Path:
    return run.work / f"{run.prefix}launched"


def selection_key(run: TestRun, lane: str) -> str:
    return cache.digest(lane, run.pytest_args)


def _lease_folder(run: TestRun, machine: Machine) -> Path:
    real = machine.gpus == "real"
    return leases.MACHINE_FOLDER if real else run.settings.cache_dir / "mock-gpu-leases"


def _limited(job: Job, run: TestRun, machine: Machine, gpu_room: int | None) -> Job:
    cpus, memory = run.limits.cpus, run.limits.memory_bytes
    limits = [
        (cpus, f"limited by the {cpus} CPU{'s' * (cpus > 1)} that this run may use"),
        (memory // _WORKER_BYTES, f"limited by {memory / GIB:.1f} GiB of RAM, at 2 GiB a worker"),
    ]
    if gpu_room is not None:
        each = run.settings.gpu_memory / GIB
        has_modes = any(card.most_processes is not None for card in machine.cards)
        by = "compute modes and free GPU memory" if has_modes else "free GPU memory"
        limits.append((gpu_room, f"limited by {by}, at {each:g} GiB a worker"))
    most, limit = min(limits, key=lambda limit: limit[0])
    return replace(job, orders=replace(job.orders, most_workers=max(1, most), limit=limit))


def _names_other_gpus(machine: Machine) -> bool:
    return bool(set(machine.gpu_devices) - {"cuda:0"})


def usable_together(machine: Machine) -> Sequence[Gpu]:
    named = list(map(machine.card_of, machine.gpu_devices))
    cards = named if _names_other_gpus(machine) else machine.cards
    return [card for card in cards if not card.is_slice] or cards[:1]  # A process sees one slice.


def _showing(run: TestRun, cards: Sequence[Gpu]) -> dict[str, str]:
    return showing(cards) | _pins(run, cards[0], seen_as="cuda:0")


def _pins(run: TestRun, card: Gpu, seen_as: str) -> dict[str, str]:
    pins: Mapping[str, str] = run.settings.gpu_env
    if card.index is None and any("{index}" in value for value in pins.values()):
        raise GpubuildError(
            f"test.gpu-env uses {{index}}, but {card.uuid} has none",
            fix="use {uuid} or {ordinal} for a MIG slice",
        )
    known = {"{index}": card.index, "{uuid}": card.uuid, "{ordinal}": seen_as.removeprefix("cuda:")}
    for placeholder, fact in known.items():
        pins = {name: value.replace(placeholder, str(fact)) for name, value in pins.items()}
    return dict(pins)
