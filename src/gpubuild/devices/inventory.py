"""The NVIDIA GPUs that a process would see, found without initialising CUDA in this one."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpubuild import process
from gpubuild.devices.visibility import mask_entries, select_by_mask
from gpubuild.errors import GpubuildError

# A healthy driver that is not in persistence mode takes a few seconds a GPU to wake.
TIMEOUT_SECONDS = 45.0
PCI_DEVICES = Path("/sys/bus/pci/devices")

_KERNEL_MODULE_VERSION = Path("/sys/module/nvidia/version")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_GO_WITHOUT = "to go on with no GPU, set CUDA_VISIBLE_DEVICES=-1"


class DriverError(GpubuildError):
    """There is a driver, but it does not work. That is not the same as having no GPU."""


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    capability: tuple[int, int]
    memory_bytes: int | None


def visible_gpus(environ: Mapping[str, str]) -> tuple[Gpu, ...]:
    """The GPUs that CUDA_VISIBLE_DEVICES selects, in its order. With no mask, in bus order."""
    mask = environ.get("CUDA_VISIBLE_DEVICES")
    if sys.platform != "linux" or (mask is not None and not mask_entries(mask)):
        return ()
    cards = _ask_driver(environ, "nvml", _pynvml_folder())
    if not cards:
        return ()
    gpus = [_gpu(card) for card in cards]
    # CUDA numbers the fastest card first, by a rule of its own, and breaks ties by bus order.
    alike = len({(gpu.name, gpu.capability) for gpu in gpus}) == 1
    in_cuda_order = alike or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    selected = select_by_mask(mask, [gpu.uuid for gpu in gpus], in_cuda_order=in_cuda_order)
    if selected is None or any(card["sliced"] for card in cards):
        whole_cards = {gpu.uuid for gpu in gpus}
        seen = (_gpu(card) for card in _ask_driver(environ, "cuda"))
        return tuple(gpu if gpu.uuid in whole_cards else _as_slice(gpu) for gpu in seen)
    return tuple(gpus[position] for position in selected)


def _gpu(card: Mapping[str, Any]) -> Gpu:
    major, minor = card["capability"]
    return Gpu(card["uuid"], card["name"], (major, minor), card["memory_bytes"])


def _as_slice(gpu: Gpu) -> Gpu:
    return replace(gpu, uuid=gpu.uuid.replace("GPU-", "MIG-"))


def _ask_driver(environ: Mapping[str, str], *question: str) -> list[dict[str, Any]]:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py")), *question]
    try:
        finished = process.capture(command, env=environ, timeout=TIMEOUT_SECONDS)
    except process.CommandTimeout:
        raise _driver_error(f"no answer after {TIMEOUT_SECONDS:g} s") from None
    try:
        answer = json.loads(finished.stdout)
    except ValueError:
        raise _driver_error(finished.tail) from None
    # Login nodes and images often have the libraries but no card.
    if answer.get("not_loaded") and not _has_nvidia_card():
        return []
    if "error" in answer:
        raise _driver_error(answer["error"], answer.get("library"))
    return list(answer["gpus"])


def _driver_error(cause: str, library: str | None = None) -> DriverError:
    details = [("cause", cause)]
    if library:
        details.append(("library", library))
    with suppress(OSError):
        details.append(("kernel module", _KERNEL_MODULE_VERSION.read_text().strip()))
    if library and Path(library).parent.name == "stubs":
        fix = f"take {Path(library).parent} off LD_LIBRARY_PATH: it is only for linking"
    else:
        fix = "reboot or reload the nvidia module; in a container, remove the image's own driver"
    return DriverError(
        "the NVIDIA driver is installed but does not work",
        details=details,
        fix=f"{fix}\n{_GO_WITHOUT}",
    )


def _has_nvidia_card() -> bool:
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA_VENDOR) and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def _pynvml_folder() -> str:
    """Told to the probe, so that no PYTHON* variable in its environment can matter."""
    spec = importlib.util.find_spec("pynvml")
    if spec is None or spec.origin is None:
        raise GpubuildError(
            "gpubuild's own Python has no pynvml",
            fix=f"{sys.executable} -m pip install nvidia-ml-py",
        )
    return str(Path(spec.origin).parent)
