"""A PEP 517 backend that gpubuild has never heard of. It cannot make editable wheels."""

import subprocess
import sysconfig
import zipfile
from pathlib import Path

INFO = "demo-1.0.dist-info"


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    library = Path(wheel_directory, "library")
    script = 'cc -shared -fPIC -I"$0" -DSCALE=$(cat scale.txt) -DOFFSET=0 csrc/module.c -o "$1"'
    subprocess.run(["sh", "-c", script, sysconfig.get_path("include"), library], check=True)
    members = {str(file): file.read_bytes() for file in Path("demo").glob("*.py")}
    members["demo/_C.so"] = library.read_bytes()
    members[f"{INFO}/METADATA"] = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
    members[f"{INFO}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"
    members[f"{INFO}/RECORD"] = "".join(f"{name},,\n" for name in [*members, f"{INFO}/RECORD"])
    with zipfile.ZipFile(Path(wheel_directory, "demo-1.0-py3-none-any.whl"), "w") as wheel:
        for name, content in members.items():
            wheel.writestr(name, content)
    return "demo-1.0-py3-none-any.whl"
