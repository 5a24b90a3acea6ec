"""The variables that decide which GPUs a process sees."""

from collections.abc import Mapping


def with_gpus_hidden(environ: Mapping[str, str]) -> dict[str, str]:
    # HIP takes an empty mask for no mask, so it gets an index that no GPU has.
    return {
        **environ,
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "-1",
        "ROCR_VISIBLE_DEVICES": "-1",
    }
