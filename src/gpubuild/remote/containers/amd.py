"""AMD's GPUs as the kernel lists them. Outside the container there is no torch to ask."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpubuild.machine.gpus import rocm

RENDER_DEVICES = Path("/dev/dri")


@dataclass(frozen=True)
class AmdGpu:
    node: int
    device: Path
    uuid: str
    """As ROCR_VISIBLE_DEVICES takes it. Empty for a card that has none."""


def usable_gpus() -> list[AmdGpu]:
    """Those that this process may open, which are the ones that ROCR numbers."""
    gpus = []
    for file in rocm.KFD_NODES.glob("*/properties"):
        with suppress(OSError):  # Another job's GPU.
            facts = dict(line.partition(" ")[::2] for line in file.read_text().splitlines())
            if int(facts.get("simd_count", 0)):
                device = RENDER_DEVICES / f"renderD{facts['drm_render_minor']}"
                os.close(os.open(device, os.O_RDWR))
                unique = int(facts.get("unique_id", 0))
                uuid = f"GPU-{unique:016x}" if unique else ""
                gpus.append(AmdGpu(int(file.parent.name), device, uuid))
    return sorted(gpus, key=lambda gpu: gpu.node)


def allotted_gpus(environ: Mapping[str, str]) -> list[AmdGpu]:
    """ROCR's mask chooses among the machine's GPUs, and HIP's among those that it leaves."""
    hip_mask = environ.get("HIP_VISIBLE_DEVICES") or environ.get(
        "CUDA_VISIBLE_DEVICES", environ.get("HIP_VISIBLE_DEVICES")
    )
    rocr_mask = environ.get("ROCR_VISIBLE_DEVICES")
    left = _masked(usable_gpus(), rocr_mask)
    # Slurm gives one grant in several masks, and does not mean them to be applied in turn.
    is_repeated = environ.get("SLURM_JOB_ID") and hip_mask == rocr_mask
    return left if is_repeated else _masked(left, hip_mask)


def inner_mask(gpus: Sequence[AmdGpu]) -> str:
    """ROCR's mask for these, in this order, in a container that has no others."""
    uuids = [gpu.uuid for gpu in gpus]
    if all(uuids) and len(set(uuids)) == len(uuids):
        return ",".join(uuids)
    nodes = sorted(gpu.node for gpu in gpus)
    return ",".join(str(nodes.index(gpu.node)) for gpu in gpus)


def _masked(gpus: list[AmdGpu], mask: str | None) -> list[AmdGpu]:
    if mask is None:
        return gpus
    left = []
    for entry in filter(None, map(str.strip, mask.split(","))):
        named = [g for at, g in enumerate(gpus) if entry.lower() in (str(at), g.uuid.lower())]
        if not named:
            break
        left.append(named[0])
    return list(dict.fromkeys(left))
