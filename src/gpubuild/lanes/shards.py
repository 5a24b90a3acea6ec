"""test_multi_gpu: a shard for each GPU but the default one, with all of them visible."""

from dataclasses import replace
from functools import partial

from gpubuild.base import console
from gpubuild.guest.protocol.lanes import SUITE
from gpubuild.lanes import placement
from gpubuild.lanes.jobs import Job, run_side_by_side
from gpubuild.lanes.model import Machine, TestRun
from gpubuild.lanes.text import printable

SESSION = "test_multi_gpu"


def shard_devices(machine: Machine) -> list[str]:
    return [device for device in machine.gpu_devices if device != "cuda:0"]


def run_shards(run: TestRun, machine: Machine, without_files: list[str]) -> None:
    devices = shard_devices(machine)
    # Not waiting: a run that waits for one GPU while it holds another could wait for ever.
    with placement.leases_for(run, machine, wait=False) as held:
        for card in map(machine.card_of, devices):
            held.take_seat({card.uuid: placement.room_on(run, card)})
        run_side_by_side([_job(run, machine, device, without_files) for device in devices])


def _job(run: TestRun, machine: Machine, device: str, without_files: list[str]) -> Job:
    devices, name = shard_devices(machine), device.replace(":", "")
    job = placement.with_every_gpu(run, machine, SUITE, device)
    queues = run.share.queue if run.share else job.lane_folder
    queue = queues / (f"queue-{name}" if run.settings.every_shard else "queue")
    orders = replace(
        job.orders,
        without_files=without_files,
        most_workers=1,
        limit="a shard is one process",
        cpus=max(1, run.limits.cpus // len(devices)),
        shard=f"{run.share.name}/{device}" if run.share else device,
        shards=len(devices),
        queue=str(queue),
        shard_device=device,
        shard_devices=devices,
    )
    name = run.prefix + name
    log = job.lane_folder / f"{name}.log"
    return replace(job, name=name, orders=orders, log=log, on_claim=partial(_announce, device))


def _announce(device: str, batch: str) -> None:
    console.say(device, printable(batch))
