"""A Python that has the host's torch and gpubuild's own pytest, made with no network."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.host.model import Host

# All are pure Python, so they serve a host of any version.
_LENT = ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli")


def python_with_pytest(host: Host, folder: Path, environ: Mapping[str, str]) -> Path:
    overlay = Overlay(folder, host)
    overlay.ensure(environ)
    for name in _LENT:
        try:
            lent = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise GpubuildError(
                f"gpubuild's own environment has no {name}",
                fix="install gpubuild again, with its dependencies",
            ) from None
        for top in {file.parts[0] for file in lent.files or ()} - {"..", "__pycache__"}:
            (overlay.site_dir / top).symlink_to(str(lent.locate_file(top)))
    return overlay.python
