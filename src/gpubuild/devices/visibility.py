"""The variables that decide which GPUs a process sees."""

import re
from collections.abc import Mapping, Sequence

# CUDA reads an index as strtoul does, and so ignores whatever follows the digits.
_INDEX = re.compile(r"\+?[0-9]+")


def with_gpus_hidden(environ: Mapping[str, str]) -> dict[str, str]:
    # HIP takes an empty mask for no mask, so it gets an index that no GPU has.
    return {
        **environ,
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "-1",
        "ROCR_VISIBLE_DEVICES": "-1",
    }


def mask_entries(mask: str) -> list[int | str]:
    """The indices and identifiers in CUDA_VISIBLE_DEVICES, up to the first that is neither."""
    entries: list[int | str] = []
    for entry in map(str.strip, mask.split(",")):
        if index := _INDEX.match(entry):
            entries.append(int(index[0]))
        elif entry.startswith(("GPU-", "MIG-")):
            entries.append(entry)
        else:
            break
    return entries


def select_by_mask(
    mask: str | None, uuids: Sequence[str], *, in_cuda_order: bool
) -> list[int] | None:
    """The positions in `uuids` that a mask selects, or None if only CUDA itself can tell.

    An entry that names no GPU ends the list, and a GPU named twice empties it.
    """
    if mask is None:
        return list(range(len(uuids)))
    selected: list[int] = []
    for entry in mask_entries(mask):
        if isinstance(entry, int):
            if not in_cuda_order:
                return None
            matches = [entry] if entry < len(uuids) else []
        elif entry.startswith("MIG-"):
            return None
        else:
            prefix = entry.lower()
            matches = [at for at, uuid in enumerate(uuids) if uuid.lower().startswith(prefix)]
        if len(matches) != 1:
            break
        if matches[0] in selected:
            return []
        selected += matches
    return selected
