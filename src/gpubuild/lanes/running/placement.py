"""Gives an assignment its GPUs, and its share of the machine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.errors import GpubuildError
from gpubuild.guest.mock import variables
from gpubuild.guest.protocol.devices import RUN_DEVICES
from gpubuild.guest.protocol.lane_names import SUITE
from gpubuild.guest.protocol.orders import Orders, Seating
from gpubuild.guest.sharing import leases
from gpubuild.guest.sharing.durations import Durations
from gpubuild.lanes.model import Conditions, TestRun
from gpubuild.lanes.running.assignments import Assignment
from gpubuild.machine.gpus.capacity import is_closed, room_for_workers
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.gpus.visibility import showing
from gpubuild.machine.limits import GIB

LAUNCH_LOG = "launched"

_WORKER_BYTES = 2 * GIB  # A process that has imported a CUDA torch, with room to work.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def environ_with_every_gpu(
    run: TestRun, conditions: Conditions, device: str = ""
) -> dict[str, str]:
    """It shows all that the caller sees. Other libraries are pinned to `device`."""
    environ = {**conditions.environ, RUN_DEVICES: ",".join(conditions.devices)}
    if used := [device] if device else conditions.gpu_devices:
        environ |= _pins(run, conditions.card_of(used[0]), seen_as=used[0])
    if conditions.gpus == "mock":
        environ[variables.LAUNCHED] = str(launch_log(run))
    return environ


def with_every_gpu(run: TestRun, conditions: Conditions, lane: str, device: str = "") -> Assignment:
    environ = environ_with_every_gpu(run, conditions, device)
    # Each of these libraries falls back on OMP_NUM_THREADS.
    threads = [] if environ.get("OMP_NUM_THREADS") else _THREAD_VARIABLES
    durations = run.folders.durations(run.session, conditions.gpus)
    orders = Orders(
        lane,
        conditions.gpus,
        gpu_count=len(usable_together(conditions)),
        device=device or ",".join(conditions.gpu_devices),
        arguments=list(run.arguments),
        # test_mock is there to meet many faults, and a fresh process costs seconds.
        replaces_broken=conditions.gpus == "real"
        or (conditions.gpus == "mock" and conditions.hides_gpus),
        worth=Durations.load(durations).worth.get(selection_key(lane, run.pytest_args), 0),
        cpus=run.limits.cpus,
        thread_variables=[name for name in threads if not environ.get(name)],
        caches=str(run.folders.caches(conditions.gpus)),
        durations=str(durations),
    )
    if shard := run.shard:
        orders = replace(orders, shard=shard.name, done=shard.done.get(lane, []))
        if lane == SUITE:
            worth = orders.worth // shard.count
            orders = replace(orders, queue=str(shard.queue), shards=shard.count, worth=worth)
    settings = run.settings
    assignment = Assignment(
        run.prefix + lane,
        orders,
        environ,
        run.python,
        run.pytest_args,
        settings.project,
        run.folders.lane(lane),
        settings.timeout,
        settings.retries,
    )
    return _limited(assignment, run, conditions, gpu_room=None)


@contextmanager
def spread_over_gpus(run: TestRun, conditions: Conditions, lane: str) -> Iterator[Assignment]:
    """An assignment whose workers each see one GPU, unless the run names others than cuda:0."""
    assignment = with_every_gpu(run, conditions, lane)
    if not conditions.cards:
        yield assignment
    elif not conditions.hides_gpus or _names_other_gpus(conditions):
        rooms = [room_on(run, conditions.card_of(device)) for device in conditions.gpu_devices]
        yield _limited(assignment, run, conditions, min(rooms, default=None))
    else:
        rooms = room_for_workers(conditions.cards, run.settings.gpu_memory)
        seats = {
            card.uuid: Seating(
                room=room, device=conditions.device_of(card), variables=_showing(run, [card])
            )
            for card, room in zip(conditions.cards, rooms, strict=True)
        }
        with leases_for(run, conditions) as held:
            first = seats[held.take_seat(dict(zip(seats, rooms, strict=True)))]
            folder = str(_lease_folder(run, conditions))
            orders = replace(assignment.orders, seats=seats, leases=folder, device=first["device"])
            assignment = replace(
                assignment, orders=orders, environ={**assignment.environ, **first["variables"]}
            )
            yield _limited(assignment, run, conditions, sum(rooms))


@contextmanager
def on_own_gpus(
    run: TestRun, conditions: Conditions, lane: str, count: int
) -> Iterator[Assignment]:
    """A serial assignment with `count` GPUs that no other run uses meanwhile."""
    assignment = with_every_gpu(run, conditions, lane)
    assignment = replace(assignment, orders=replace(assignment.orders, serial=True))
    if not conditions.hides_gpus:
        yield assignment
        return
    usable = sorted(usable_together(conditions), key=lambda card: -(card.free_bytes or 0) // GIB)
    by_uuid = {card.uuid: card for card in usable if not is_closed(card)}
    if len(by_uuid) < count:
        room_for_workers(list(filter(is_closed, usable)), 0)  # It raises, and says why.
    with leases_for(run, conditions) as held:
        cards = [by_uuid[uuid] for uuid in held.reserve(list(by_uuid), count)]
        environ = {**assignment.environ, **_showing(run, cards)}
        if _names_other_gpus(conditions):  # They are numbered from 0 again.
            cpu = [device for device in conditions.devices if device == "cpu"]
            environ[RUN_DEVICES] = ",".join([*cpu, *(f"cuda:{n}" for n in range(count))])
        device = ",".join(map(conditions.device_of, cards))
        yield replace(assignment, environ=environ, orders=replace(assignment.orders, device=device))


def room_on(run: TestRun, card: Gpu) -> int:
    """Fails if it is too full, as no other GPU will do."""
    return room_for_workers([card], run.settings.gpu_memory)[0]


def leases_for(run: TestRun, conditions: Conditions, *, wait: bool = True) -> leases.Leases:
    # Each process has the mock's GPUs to itself, so there is nothing to wait for.
    return leases.Leases(_lease_folder(run, conditions), wait=wait and conditions.gpus == "real")


def launch_log(run: TestRun) -> Path:
    return run.folders.work / f"{run.prefix}{LAUNCH_LOG}"


def selection_key(lane: str, pytest_args: Sequence[str]) -> str:
    return cache.digest(lane, pytest_args)


def _lease_folder(run: TestRun, conditions: Conditions) -> Path:
    real = conditions.gpus == "real"
    return leases.MACHINE_FOLDER if real else run.settings.cache_dir / "mock-gpu-leases"


def _limited(
    assignment: Assignment, run: TestRun, conditions: Conditions, gpu_room: int | None
) -> Assignment:
    cpus, memory = run.limits.cpus, run.limits.memory_bytes
    limits = [
        (cpus, f"limited by the {cpus} CPU{'s' * (cpus > 1)} that this run may use"),
        (memory // _WORKER_BYTES, f"limited by {memory / GIB:.1f} GiB of RAM, at 2 GiB a worker"),
    ]
    if gpu_room is not None:
        each = run.settings.gpu_memory / GIB
        has_modes = any(card.most_processes is not None for card in conditions.cards)
        by = "compute modes and free GPU memory" if has_modes else "free GPU memory"
        limits.append((gpu_room, f"limited by {by}, at {each:g} GiB a worker"))
    most, limit = min(limits, key=lambda limit: limit[0])
    return replace(
        assignment, orders=replace(assignment.orders, most_workers=max(1, most), limit=limit)
    )


def _names_other_gpus(conditions: Conditions) -> bool:
    return bool(set(conditions.gpu_devices) - {"cuda:0"})


def usable_together(conditions: Conditions) -> Sequence[Gpu]:
    named = list(map(conditions.card_of, conditions.gpu_devices))
    cards = named if _names_other_gpus(conditions) else conditions.cards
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
