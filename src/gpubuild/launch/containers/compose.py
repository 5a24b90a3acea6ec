"""A Compose project as a service. Whichever of its containers asks for GPUs gets those allotted."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gpubuild import process
from gpubuild.errors import GpubuildError
from gpubuild.launch.containers.engine import LABEL, Engine
from gpubuild.launch.containers.gpus import Allotment

_ANSWER_SECONDS = 60
_GPU_DEVICES = ("nvidia.com/gpu", "amd.com/gpu", "/dev/nvidia", "/dev/kfd", "/dev/dri")


def find_compose(engine: Engine, environ: Mapping[str, str]) -> list[str]:
    refusals = []
    for command in ([engine.name, "compose"], ["docker-compose"]):
        try:
            answer = process.capture([*command, "version"], env=environ, timeout=_ANSWER_SECONDS)
        except GpubuildError as error:
            refusals.append((" ".join(command), error.message))
            continue
        if answer.ok:
            return command
        refusals.append((" ".join(command), answer.tail))
    raise GpubuildError(
        "Docker Compose is not installed", details=refusals, fix="install Compose 2.24.4 or newer"
    )


def read_project(compose: list[str], environ: Mapping[str, str]) -> dict[str, Any]:
    """`compose` names the files."""
    command = [*compose, "config", "--format=json"]
    finished = process.capture(command, env=environ, timeout=_ANSWER_SECONDS)
    if not finished.ok:
        raise GpubuildError(
            f"Compose cannot read its file: {finished.stderr.strip()}",
            fix=f"correct it until this passes: {process.quoted(command)}",
        )
    project: dict[str, Any] = json.loads(finished.stdout)
    return project


def write_override(
    file: Path, project: Mapping[str, Any], name: str, engine: Engine, gpus: Allotment
) -> None:
    """A variable cannot do this: Compose makes one id of `device_ids: ["${TWO_GPUS}"]`."""
    lines = ["services:"]
    for key, service in project.get("services", {}).items():
        lines += [f"  {_yaml(key)}:", f"    labels: {_yaml({LABEL: name})}"]
        lines += [f"    {line}" for line in _gpu_lines(service, engine, gpus)]
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _gpu_lines(service: Mapping[str, Any], engine: Engine, gpus: Allotment) -> Iterator[str]:
    reservations = service.get("deploy", {}).get("resources", {}).get("reservations", {})
    reserved, devices = reservations.get("devices", []), service.get("devices", [])
    other_reserved = [each for each in reserved if not _is_gpu_reservation(each)]
    other_devices = [each for each in devices if not _is_gpu_device(each)]
    asks = "gpus" in service or service.get("runtime") == "nvidia"
    if not asks and (other_reserved, other_devices) == (reserved, devices):
        yield f"environment: {_yaml(Allotment().variables(engine))}"
        return
    if gpus.nvidia and engine.name == "docker":
        other_reserved.append(
            {"driver": "nvidia", "device_ids": gpus.nvidia, "capabilities": ["gpu"]}
        )
    yield f"environment: {_yaml(gpus.variables(engine))}"
    yield f"devices: !override {_yaml([*other_devices, *gpus.devices(engine)])}"
    yield f"deploy: {{resources: {{reservations: {{devices: !override {_yaml(other_reserved)}}}}}}}"
    if groups := [g for g in gpus.groups(engine) if g not in service.get("group_add", ())]:
        yield f"group_add: {_yaml(groups)}"
    if "gpus" in service:
        yield "gpus: !reset []"


def _is_gpu_reservation(reservation: Mapping[str, Any]) -> bool:
    return (
        reservation.get("driver") == "nvidia"
        or "gpu" in reservation.get("capabilities", ())
        or any(map(_is_gpu_device, reservation.get("device_ids", ())))
    )


def _is_gpu_device(device: str | Mapping[str, str]) -> bool:
    return (device if isinstance(device, str) else device["source"]).startswith(_GPU_DEVICES)


def _yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
