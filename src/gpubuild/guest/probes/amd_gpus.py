"""Asks a ROCm torch for its GPUs, and prints the answer in JSON.

A script of its own, run by the host's Python, because a broken driver can hang or crash its caller.
"""

import importlib
import json
import os
import warnings
from typing import Any


def ask_torch() -> dict[str, Any]:
    torch = importlib.import_module("torch")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    if not available:
        # torch is silent when there is no GPU, and warns when the driver fails.
        complaints = [str(one.message) for one in caught if "initialization" in str(one.message)]
        return {"error": complaints[0]} if complaints else {"gpus": []}
    torch.cuda.init()  # Until then, torch only estimates the count from the masks.
    return {"gpus": [_gpu(torch.cuda, device) for device in range(torch.cuda.device_count())]}


def _gpu(cuda: Any, device: int) -> dict[str, Any]:
    properties = cuda.get_device_properties(device)
    try:
        free_bytes = cuda.mem_get_info(device)[0]
    except RuntimeError as error:
        free_bytes = 0 if "out of memory" in str(error) else None
    names = ("uuid", "pci_domain_id", "pci_bus_id", "pci_device_id")  # Older torch lacks some.
    return {
        "identity": [str(getattr(properties, name)) for name in names if hasattr(properties, name)],
        "name": properties.name,
        "capability": [properties.major, properties.minor],
        "memory_bytes": properties.total_memory,
        "free_bytes": free_bytes,
    }


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)  # The runtime logs to stdout.
        json.dump(ask_torch(), stdout)
