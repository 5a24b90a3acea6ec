"""Putting a built project into the env: its metadata, its helpers and its dependencies."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from gpubuild.base import cache
from gpubuild.base.files import remove, write_atomically
from gpubuild.base.state import load_state, save_state
from gpubuild.building.installing import compile_commands
from gpubuild.building.planning.plan import Plan
from gpubuild.building.staleness.record import Product, Record
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.requirements import declared
from gpubuild.machine.requirements.installed import Installed

_FORMAT = 2
_SOURCE_PATH_FILE = "__editable__.project.pth"


def install_product(plan: Plan, record: Record, product: Product) -> None:
    root, overlay, name = plan.worktree.root, plan.overlay, product.name
    extras = plan.project_extras | declared.extras_asked_of(name, plan.for_later)
    needs = declared.of_built_project(name, product.requires, extras, plan.host.markers)
    plan.packages.require("backend", declared.listed(product.backend_requires, "the build backend"))
    plan.packages.project_name = name
    plan.packages.require("project", needs + plan.for_later)
    homes = {module: root / home for module, home in product.homes.items()}
    overlay.claim(_names_of_other_copies(plan, name, homes) | homes)
    compile_commands.publish(plan, root / product.commands)

    stamp = overlay.folder / "installed.json"
    state = load_state(stamp, _FORMAT) or {}
    content = cache.digest(record.inputs[f"file:{product.wheel}"], product.homes)
    wanted = {"name": name, "content": content, "programs": product.programs}
    if state == wanted and name in Installed([overlay.site_dir], {}):
        return
    for program in state.get("programs", ()):
        remove(overlay.bin / Path(program).name)
    save_state(stamp, _FORMAT, state | {"content": None})
    for old in {name, state.get("name", name)}:
        _uninstall(overlay, old)
    save_state(stamp, _FORMAT, wanted | {"content": None})
    _unpack(overlay, root / product.wheel, name, plan.project.folder)
    # For editors, and for new modules in a src folder. Imports do not rely on it.
    parents = {home.parent for module, home in homes.items() if "." not in module}
    folders = sorted(f"{parent}\n" for parent in parents - {plan.project.folder, overlay.site_dir})
    write_atomically(overlay.site_dir / _SOURCE_PATH_FILE, "".join(folders))
    for program in product.programs:
        remove(overlay.bin / Path(program).name)
        (overlay.bin / Path(program).name).symlink_to(root / program)
    save_state(stamp, _FORMAT, wanted)
    plan.packages.require("project", needs + plan.for_later)  # It notes what has just been added.


def _names_of_other_copies(plan: Plan, name: str, homes: dict[str, Path]) -> dict[str, Path]:
    """Top-level modules that an inherited copy of the project has, and that this build has not."""
    ours = {module.partition(".")[0] for module in homes}
    theirs = set()
    for folder in plan.overlay.inherited_dirs(plan.environ):
        if name in (inherited := Installed([folder], {})):
            copy = inherited.distributions[canonicalize_name(name)]
            listed = f"{copy.read_text('top_level.txt') or ''}\n{copy.read_text('RECORD') or ''}"
            theirs |= set(
                re.findall(r"^([^\W\d]\w*)(?:$|/|\.py,|\.[\w.-]*so,)", listed, re.MULTILINE)
            )
    return {module: plan.project.folder / module for module in theirs - ours - {"__pycache__"}}


def _uninstall(overlay: Overlay, name: str) -> None:
    distribution = Installed([overlay.site_dir], {}).distributions.get(canonicalize_name(name))
    for file in (distribution and distribution.files) or ():
        path = Path(str(file.locate())).absolute()
        remove(path.parent if path.parent.suffix == ".dist-info" else path)
        with suppress(OSError):  # An empty folder would still import, as a namespace package.
            os.removedirs(path.parent)


def _unpack(overlay: Overlay, wheel: Path, name: str, project: Path) -> None:
    import zipfile

    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile

    scheme = {
        "purelib": overlay.site_dir,
        "platlib": overlay.site_dir,
        "scripts": overlay.bin,
        "headers": overlay.folder / "include" / name,
        "data": overlay.folder,
    }
    destination = SchemeDictionaryDestination(
        {key: str(folder) for key, folder in scheme.items()},
        interpreter=str(overlay.python),
        script_kind="posix",
        overwrite_existing=True,
    )
    origin = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}}).encode()
    with zipfile.ZipFile(wheel) as archive:
        # installer takes the project's name from the wheel's.
        info = next(n for n in archive.namelist() if ".dist-info/" in n).partition(".dist-info")[0]
        archive.filename = f"{info}-py3-none-any.whl"
        extra = {"INSTALLER": b"gpubuild\n", "direct_url.json": origin}
        installer.install(WheelFile(archive), destination, extra)
