"""Commands for the host's packages. Packages are inherited, but their scripts are not."""

import re
import shlex
from pathlib import Path

from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.host import installers
from gpubuild.machine.requirements.installed import Installed

_MARK = "# Written by gpubuild for a package of the host."
# Both shell and Python: a #! line cannot hold a long path, or one with a space in it.
SCRIPT_HEADER = """#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"
' '''
"""
_SCRIPT = """{header}{mark}
import sys

from {module} import {name}

if __name__ == "__main__":
    sys.exit({function}())
"""


def write_host_scripts(overlay: Overlay, host_packages: Installed) -> None:
    """Make the host's `pytest`, `torchrun` and the like run in the env, not in the host."""
    for old in overlay.bin.iterdir():
        if not old.is_symlink() and _is_ours(old):
            old.unlink()
    if (overlay.host.prefix / "pyvenv.cfg").exists():
        _link_native_programs(overlay)
    # A bare `pip` must never reach the host's, which would write to the host.
    pip = shlex.join([*installers.PIP, f"--python={overlay.python}"])
    for name in ("pip", "pip3"):
        _write(overlay.bin / name, f'#!/bin/sh\n{_MARK}\nexec {pip} "$@"\n')
    for distribution in host_packages.distributions.values():
        for entry in distribution.entry_points.select(group="console_scripts"):
            target = re.match(r"([\w.]+)\s*:\s*((\w+)[\w.]*)", entry.value)
            if target and "/" not in entry.name:
                module, function, name = target.groups()
                script = _SCRIPT.format(
                    header=SCRIPT_HEADER, mark=_MARK, module=module, name=name, function=function
                )
                _write(overlay.bin / entry.name, script)


def _link_native_programs(overlay: Overlay) -> None:
    """Such as maturin, which must come before a system one of the same name."""
    for program in overlay.host.python.parent.iterdir():
        link = overlay.bin / program.name
        if program.is_file() and not program.name.startswith("python") and not link.is_symlink():
            with program.open("rb") as file:
                if file.read(4) == b"\x7fELF" and not link.exists():
                    link.symlink_to(program)


def _is_ours(script: Path) -> bool:
    if not script.is_file():
        return False
    with script.open("rb") as file:
        return _MARK.encode() in file.read(200)


def _write(script: Path, text: str) -> None:
    if not script.exists():
        script.write_text(text, encoding="utf-8", errors="surrogateescape")
        script.chmod(0o755)
