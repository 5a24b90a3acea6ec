"""Stand-in distributions and hosts, for the cases that no published torch can show."""

import sysconfig
import venv
import zipfile
from pathlib import Path

# It reads the masks as ROCR and HIP do.
ROCM_TORCH = """
import os, signal, warnings
from types import SimpleNamespace

def masked(cards, mask):
    left = []
    for entry in mask.split(",") if mask else map(str, range(len(cards))):
        named = [c for at, c in enumerate(cards) if entry in (str(at), f"GPU-{c}{c}")]
        if not named:
            break
        left += named
    return left

rocr, hip, other = (os.getenv(f"{name}_VISIBLE_DEVICES") for name in ("ROCR", "HIP", "CUDA"))
cards, fault = masked(masked(range(4), rocr), hip or other), os.getenv("FAULT")
print("a line from the runtime")

class cuda:
    def is_available():
        if fault == "hang":
            signal.pause()
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "init":
            warnings.warn("HIP initialization: Unexpected error from hipGetDeviceCount()")
        return bool(cards) and fault != "init"

    def init():
        if rocr and hip and hip.count(",") > rocr.count(","):
            raise RuntimeError("HIP's mask has more devices than ROCR's")

    def device_count():
        return len(cards)

    def get_device_properties(device):
        bus = 0 if fault == "partitions" else cards[device]
        name = f"card {cards[device]}"
        return SimpleNamespace(name=name, major=9, minor=4, total_memory=64, pci_bus_id=bus)

    def mem_get_info(device):
        if fault == "full":
            raise RuntimeError("HIP error: out of memory")
        return 10 + cards[device], 64
"""


def _files(name, version, requires, code, scripts):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    files = {
        f"{module}/__init__.py": f"__version__ = {version!r}\n{code}",
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {r}" for r in requires]) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
    }
    return files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])}


def make_wheel(folder, name, version, requires=(), code="", scripts=""):
    folder.mkdir(exist_ok=True)
    wheel = folder / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file, text in _files(name, version, requires, code, scripts).items():
            archive.writestr(file, text)
    return wheel


def add_package(site, name, version, requires=(), code="", scripts=""):
    for file, text in _files(name, version, requires, code, scripts).items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).write_text(text)


class StubHost:
    """A venv with a stub torch. It borrows setuptools and pytest from the env of these tests."""

    def __init__(self, folder, torch="2.9.0", requires=()):
        venv.create(folder, symlinks=True)
        self.folder = Path(folder)
        self.python = self.folder / "bin" / "python"
        self.site = next(self.folder.glob("lib/*/site-packages"))
        (self.site / "tools.pth").write_text(sysconfig.get_path("purelib"))
        if torch:
            add_package(self.site, "torch", torch, requires)
