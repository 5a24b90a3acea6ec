"""Putting a built project into the env: its editable wheel, its helpers and its dependencies."""

import importlib.metadata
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
        needs = declared.from_metadata(distribution, plan.project_extras, plan.host.markers)
    plan.packages.require("backend", declared.listed(product.backend_requires, "the build backend"))
    plan.packages.require("project", needs)

    stamp = overlay.folder / "installed.json"
    state = cache.load_state(stamp, _FORMAT) or {}
    wanted = {"name": name, "built": wheel.stat().st_mtime_ns, "programs": product.programs}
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
    overlay.claim({module: root / home for module, home in product.homes.items()})
    cache.save_state(stamp, _FORMAT, wanted)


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
