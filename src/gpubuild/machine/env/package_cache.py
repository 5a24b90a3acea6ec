"""What pip added to an env, kept in the shared cache so that the next worktree need not run pip."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.cache import Store
from gpubuild.base.files import file_digest, signature
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.env.scripts import SCRIPT_HEADER

_PIP_HEADER = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*\n")


def install_or_copy(
    overlay: Overlay,
    store: Store,
    situation: object,
    pip_options: Iterable[str],
    environ: Mapping[str, str],
    install: Callable[[], None],
) -> None:
    """Call `install`, unless it has been called today in the same `situation`."""
    pip_variables = {name: value for name, value in environ.items() if name.startswith("PIP_")}
    constraints = [file_digest(name) for name in environ.get("PIP_CONSTRAINT", "").split()]
    today = time.gmtime()[:3]  # Or a requirement with no pin would never see a new release.
    python = [overlay.host.python, overlay.host.python_version]
    wheels = _local_wheels(pip_options, environ)
    parts = [python, situation, pip_variables, constraints, wheels, today]
    key = f"packages-{cache.digest(parts)}"
    with store.reading(key) as entry:
        if entry:
            shutil.copytree(entry / "env", overlay.folder, dirs_exist_ok=True)
            return
    before = _files(overlay)
    install()
    after = _files(overlay)
    if before <= after:  # Otherwise pip also removed something, which a copy would not do.
        store.add(key, lambda entry: _copy(overlay, after - before, entry / "env"))


def _local_wheels(pip_options: Iterable[str], environ: Mapping[str, str]) -> list[str | None]:
    """A wheel in a --find-links folder may be built again under its old name."""
    options = (shlex.split(option)[0].partition("=") for option in pip_options)
    places = [value for name, _, value in options if name == "--find-links"]
    places += environ.get("PIP_FIND_LINKS", "").split()
    folders = sorted({Path(place.removeprefix("file://")) for place in places})
    return [signature(file) for folder in folders for file in sorted(folder.glob("*"))]


def _files(overlay: Overlay) -> set[str]:
    return {
        os.path.relpath(os.path.join(folder, name), overlay.folder)
        for top in overlay.folder.iterdir()
        if top.name not in ("bytecode", "tools") and not top.is_symlink()
        for folder, _, names in os.walk(top)
        for name in names
    }


def _copy(overlay: Overlay, names: set[str], target: Path) -> None:
    target.mkdir()
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(overlay.folder / name, target / name)
        if name.startswith("bin/"):
            content = (target / name).read_bytes()
            header = _PIP_HEADER.match(content)
            if header and overlay.folder.parent.name.encode() in header[0]:
                (target / name).write_bytes(SCRIPT_HEADER.encode() + content[header.end() :])
