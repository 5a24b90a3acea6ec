"""Putting a built project into the env: its editable wheel, its helpers and its dependencies."""

import importlib.metadata
import re
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from gpubuild import cache
from gpubuild.building.plan import Plan
from gpubuild.building.record import Product
from gpubuild.env import declared
from gpubuild.env.installed import Installed
from gpubuild.env.overlay import Overlay

_FORMAT = 1


def install_product(plan: Plan, product: Product) -> None:
    root, overlay = plan.worktree.root, plan.overlay
    wheel = root / product.wheel
    with zipfile.ZipFile(wheel) as archive:
        info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        distribution = importlib.metadata.PathDistribution(info)  # type: ignore[arg-type, unused-ignore]
        name = distribution.name
        extras = plan.project_extras | declared.extras_asked_of(name, plan.for_later)
        needs = declared.from_metadata(distribution, extras, plan.host.markers)
    plan.packages.require("backend", declared.listed(product.backend_requires, "the build backend"))
    plan.packages.project_name = name
    plan.packages.require("project", needs + plan.for_later)

    stamp = overlay.folder / "installed.json"
    state = cache.load_state(stamp, _FORMAT) or {}
    wanted = {"name": name, "built": wheel.stat().st_mtime_ns, "programs": product.programs}
    homes = {module: root / home for module, home in product.homes.items()}
    overlay.claim(_names_of_other_copies(plan, name, homes) | homes)
    if state == wanted and _own_copy(overlay, name):
        return
    for program in state.get("programs", ()):
        cache.remove(overlay.bin / Path(program).name)
    for old in {name, state.get("name", name)}:
        _uninstall(overlay, old)
    cache.save_state(stamp, _FORMAT, wanted | {"built": None})
    _unpack(overlay, wheel, name)
    for program in product.programs:
        cache.remove(overlay.bin / Path(program).name)
        (overlay.bin / Path(program).name).symlink_to(root / program)
    cache.save_state(stamp, _FORMAT, wanted)


def _names_of_other_copies(plan: Plan, name: str, homes: dict[str, Path]) -> dict[str, Path]:
    """Top-level modules that an inherited copy of the project has, and that this build has not."""
    ours = {module.partition(".")[0] for module in homes}
    theirs = set()
    for folder in plan.overlay.inherited_dirs(plan.environ):
        copy = Installed([folder], {}).distributions.get(canonicalize_name(name))
        if copy:
            listed = f"{copy.read_text('top_level.txt') or ''}\n{copy.read_text('RECORD') or ''}"
            theirs |= set(
                re.findall(r"^([^\W\d]\w*)(?:$|/|\.py,|\.[\w.-]*so,)", listed, re.MULTILINE)
            )
    return {module: plan.project.folder / module for module in theirs - ours - {"__pycache__"}}


def _own_copy(overlay: Overlay, name: str) -> importlib.metadata.Distribution | None:
    return Installed([overlay.site_dir], {}).distributions.get(canonicalize_name(name))


def _uninstall(overlay: Overlay, name: str) -> None:
    distribution = _own_copy(overlay, name)
    for file in (distribution and distribution.files) or ():
        path = Path(str(file.locate())).absolute()
        cache.remove(path.parent if path.parent.suffix == ".dist-info" else path)


def _unpack(overlay: Overlay, wheel: Path, name: str) -> None:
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
    with WheelFile.open(wheel) as source:
        installer.install(source, destination, {"INSTALLER": b"gpubuild\n"})
