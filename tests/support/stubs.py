"""Stand-in distributions and hosts, for the cases that no published torch can show."""

import sysconfig
import venv
import zipfile
from pathlib import Path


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
