"""The NVIDIA GPUs that a process would see, found without initialising CUDA in this one."""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from gpubuild.base.errors import GpubuildError
from gpubuild.machine import process, process_table
from gpubuild.machine.gpus.visibility import mask_entries, select_by_mask

# A healthy driver that is not in persistence mode takes a few seconds a GPU to wake.
TIMEOUT_SECONDS = 45.0
PCI_DEVICES = Path("/sys/bus/pci/devices")

_KERNEL_MODULE_VERSION = Path("/sys/module/nvidia/version")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libcuda.so", "libnvidia-ml.so")
_GO_WITHOUT = "to go on with no GPU, set CUDA_VISIBLE_DEVICES=-1"


class DriverError(GpubuildError):
    """There is a driver, but it does not work. That is not the same as having no GPU."""


class User(NamedTuple):
    """A process that holds memory on a GPU."""

    pid: int
    name: str
    bytes: int | None


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    capability: tuple[int, int]
    memory_bytes: int | None
    index: int | None = field(default=None, compare=False)
    """The machine's own number, whatever the mask. A MIG slice has none."""
    free_bytes: int | None = field(default=None, compare=False)
    users: tuple[User, ...] = field(default=(), compare=False)
    rocr_id: str | None = field(default=None, compare=False)
    """What ROCR_VISIBLE_DEVICES calls an AMD GPU. An NVIDIA one has none."""
    most_processes: int | None = field(default=None, compare=False)
    """What its compute mode allows, if that is a limit: 1 or 0."""

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")


def visible_gpus(
    environ: Mapping[str, str], *, in_cuda_order: bool = False, timeout: float | None = None
) -> tuple[Gpu, ...]:
    """The GPUs that CUDA_VISIBLE_DEVICES selects, in its order.

    With no mask they are in bus order, unless `in_cuda_order`, which is slower on mixed cards.
    Every MIG slice is listed, although most drivers show a process only one of them.
    """
    mask = environ.get("CUDA_VISIBLE_DEVICES")
    if sys.platform != "linux" or (mask is not None and not mask_entries(mask)):
        return ()
    cards = _ask_driver(environ, "nvml", _pynvml_folder(), timeout=timeout)
    broken = [card for card in cards if "error" in card]
    cards = [card for card in cards if "error" not in card]
    gpus = [gpu for card in cards for gpu in _usable_parts(card)]
    if broken and not (mask and _names_only(gpus, _naming_slices(mask, cards))):
        raise _broken_card_error(broken, gpus)
    if not gpus:
        return ()
    for stub in stub_libraries(environ):
        if stub.name == "libcuda.so.1":  # NVML works, and every CUDA call would fail.
            raise driver_error("the loader finds a stub in place of the driver", str(stub))
    # CUDA numbers the fastest card first, by a rule of its own, and breaks ties by bus order.
    alike = len({(gpu.name, gpu.capability) for gpu in gpus}) == 1
    by_bus = alike or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    order_is_known = by_bus and all(card["slices"] is None for card in cards)
    if mask is None:
        if in_cuda_order and not order_is_known:
            shown = _shown_by_cuda(environ, gpus, timeout)
            return (*shown, *(gpu for gpu in gpus if gpu.is_slice and gpu not in shown))
        return tuple(gpus)
    uuids = [gpu.uuid for gpu in gpus]
    selected = select_by_mask(_naming_slices(mask, cards), uuids, in_cuda_order=order_is_known)
    if selected is None:
        return _shown_by_cuda(environ, gpus, timeout)
    return tuple(gpus[position] for position in selected)


def driver_cuda(environ: Mapping[str, str]) -> tuple[int, int] | None:
    """The newest CUDA release that the driver supports, if it will say."""
    with suppress(DriverError):
        if version := _probe(environ, "version")["version"]:
            return version // 1000, version % 1000 // 10
    return None


def require_cuda_to_start(environ: Mapping[str, str], timeout: float) -> None:
    """NVML can list GPUs that CUDA cannot use."""
    if not _ask_driver(environ, "cuda", timeout=timeout):
        raise driver_error("NVML lists GPUs, but CUDA finds none")


def stub_libraries(environ: Mapping[str, str]) -> list[Path]:
    """The toolkit's link-time stand-ins for the driver, where they hide the real libraries."""
    folders = [Path(entry) for entry in environ.get("LD_LIBRARY_PATH", "").split(":") if entry]
    firsts = (
        next((folder / name for folder in folders if os.path.exists(folder / name)), None)
        for name in _DRIVER_LIBRARIES
    )
    return [
        file
        for file in firsts
        if file and "stubs" in (file.parent.name, file.resolve().parent.name)
    ]


def _usable_parts(card: Mapping[str, Any]) -> list[Gpu]:
    return [_gpu(card)] if card["slices"] is None else [_gpu(part) for part in card["slices"]]


def _gpu(answer: Mapping[str, Any]) -> Gpu:
    major, minor = answer["capability"]
    return Gpu(
        answer["uuid"],
        answer["name"],
        (major, minor),
        answer["memory_bytes"],
        index=answer.get("index"),
        free_bytes=answer.get("free_bytes"),
        users=tuple(
            User(pid, process_table.name(pid) or "unknown", used)
            for pid, used in answer.get("users", ())
        ),
        most_processes=answer.get("most_processes"),
    )


def _names_only(gpus: list[Gpu], mask: str) -> bool:
    """An index does not count: there is no telling whether CUDA gives a broken card one."""
    selected = select_by_mask(mask, [gpu.uuid for gpu in gpus], in_cuda_order=False)
    return selected is not None and len(selected) == len(mask_entries(mask))


def _broken_card_error(broken: list[dict[str, Any]], working: list[Gpu]) -> DriverError:
    others = f"to use the others, name them in CUDA_VISIBLE_DEVICES by UUID\n{_GO_WITHOUT}"
    return DriverError(
        f"GPU {broken[0]['index']} does not work",
        details=[
            *((f"GPU {card['index']}", card["error"]) for card in broken),
            *(("working", f"{gpu.uuid} ({gpu.name})") for gpu in working),
        ],
        fix=f"look for an Xid in `dmesg`, and reboot\n{others if working else _GO_WITHOUT}",
    )


def _naming_slices(mask: str, cards: list[dict[str, Any]]) -> str:
    """The mask with slices' UUIDs for their older names and for the UUIDs of their cards."""
    renamed = {part["path"]: part["uuid"] for card in cards for part in card["slices"] or ()}
    entries = []
    for entry in map(str, mask_entries(mask)):
        named = [card for card in cards if card["uuid"].lower().startswith(entry.lower())]
        if len(named) == 1:
            entries += [gpu.uuid for gpu in _usable_parts(named[0])]
        else:
            entries.append(renamed.get(entry, entry))
    return ",".join(entries)


def _shown_by_cuda(
    environ: Mapping[str, str], gpus: list[Gpu], timeout: float | None
) -> tuple[Gpu, ...]:
    """What CUDA itself shows, as NVML describes it. CUDA's UUIDs do not tell a slice apart."""
    known = {gpu.uuid.replace("MIG-", "GPU-"): gpu for gpu in gpus}
    shown = map(_gpu, _ask_driver(environ, "cuda", timeout=timeout))
    return tuple(known.get(gpu.uuid) or _as_slice(gpu) for gpu in shown)


def _as_slice(gpu: Gpu) -> Gpu:
    return replace(gpu, uuid=gpu.uuid.replace("GPU-", "MIG-"))


def _probe(
    environ: Mapping[str, str], *question: str, timeout: float | None = None
) -> dict[str, Any]:
    timeout = timeout or TIMEOUT_SECONDS
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py")), *question]
    try:
        finished = process.capture(command, env=environ, timeout=timeout)
    except process.CommandTimeout:
        raise driver_error(f"no answer after {timeout:g} s") from None
    try:
        return dict(json.loads(finished.stdout))
    except ValueError:
        raise driver_error(finished.tail) from None


def _ask_driver(
    environ: Mapping[str, str], *question: str, timeout: float | None
) -> list[dict[str, Any]]:
    answer = _probe(environ, *question, timeout=timeout)
    # Login nodes and images often have the libraries but no card.
    if answer.get("not_loaded") and not has_nvidia_card():
        return []
    if "error" in answer:
        raise driver_error(answer["error"], answer.get("library"))
    return list(answer["gpus"])


def driver_error(cause: str, library: str | None = None) -> DriverError:
    details = [("cause", cause)]
    if library:
        details.append(("library", library))
    with suppress(OSError):
        details.append(("kernel module", _KERNEL_MODULE_VERSION.read_text().strip()))
    if library and "stubs" in (Path(library).parent.name, Path(library).resolve().parent.name):
        fix = f"take {Path(library).parent} off LD_LIBRARY_PATH: it is only for linking"
    else:
        fix = "reboot or reload the nvidia module; in a container, remove the image's own driver"
    return DriverError(
        "the NVIDIA driver is installed but does not work",
        details=details,
        fix=f"{fix}\n{_GO_WITHOUT}",
    )


def has_nvidia_card() -> bool:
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
