"""Which mock GPUs a caller's CUDA_VISIBLE_DEVICES leaves."""

from collections.abc import Sequence

from gpubuild.machine.gpus.visibility import select_by_mask


def visible_among(gpus: Sequence[str], mask: str | None) -> tuple[str, ...]:
    slots = select_by_mask(mask, list(map(_uuid_of, range(len(gpus)))), in_cuda_order=True)
    return tuple(gpus[slot] for slot in slots or ())


def _uuid_of(slot: int) -> str:
    """As native/core/devices.cpp makes it."""
    import uuid

    return "GPU-" + str(uuid.UUID(bytes=bytes([0xA0 + slot]) + b"gpubuild's mock"))
