"""Finished builds, kept by content in the cache that worktrees share."""

import os
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gpubuild import cache
from gpubuild.building.inputs import MISSING, PLACE, ROOT, UNSETTLED, Inputs, changed_keys
from gpubuild.building.outputs import Outputs
from gpubuild.building.plan import Plan
from gpubuild.building.record import Product, Record
from gpubuild.env import declared
from gpubuild.files import file_digest

_RECORD = "record.json"


def restore(plan: Plan, last: Record) -> Record | None:
    """Put in place the result of any earlier build that had these same inputs."""
    store, outputs = plan.settings.store, Outputs(plan.worktree)
    generated = _unedited(plan, last, last.product.generated if last.product else [])
    leftovers = {*outputs.names(), *generated}
    for key in store.keys(
        _prefix(plan, plan.reader.read(plan.standing_keys("sources")), leftovers)
    ):
        with store.reading(key) as entry:
            record = Record.load(entry / _RECORD) if entry else Record()
            if entry is None or record.product is None:
                continue
            if not _matches(plan, record, record.product, leftovers):
                continue
            if _copy_out(plan, entry, record, record.product):
                return replace(record, inputs=record.inputs | plan.reader.read([PLACE]))
        store.discard(key)  # It is damaged.
    return None


def keep(plan: Plan, record: Record) -> None:
    product, root = record.product, plan.worktree.root
    assert product is not None
    if UNSETTLED in record.inputs.values() or any(map(os.path.isabs, product.files)):
        return
    if not plan.settings.cache_bytes:
        return
    if not _names_worktree(root, product):
        record = replace(record, inputs={k: v for k, v in record.inputs.items() if k != PLACE})

    def fill(entry: Path) -> None:
        for number, name in enumerate(product.files):
            shutil.copy(root / name, entry / str(number))
        record.save(entry / _RECORD)

    standing = plan.standing_keys("sources") & record.inputs.keys()
    prefix = _prefix(plan, {key: record.inputs[key] for key in standing}, product.files)
    own = {f"file:{name}" for name in product.files}
    sources = {key: value for key, value in record.inputs.items() if key not in own}
    plan.settings.store.add(prefix + cache.digest(sources), fill)


def _prefix(plan: Plan, standing: Inputs, made: Iterable[str]) -> str:
    """What can be known before a build. Entries with one prefix differ in what it then read."""
    ignored = {PLACE, *(f"{kind}:{name}" for name in made for kind in ("file", "path"))}
    known = {k: v for k, v in standing.items() if k not in ignored and v != MISSING}
    return f"build-{cache.digest(plan.folder.name, known)}-"


def _unedited(plan: Plan, record: Record, names: list[str]) -> list[str]:
    now = plan.reader.read(f"file:{name}" for name in names)
    return [key[5:] for key, value in now.items() if record.inputs.get(key) == value]


def _matches(plan: Plan, record: Record, product: Product, leftovers: set[str]) -> bool:
    # Headers may come from these.
    plan.packages.require("backend", declared.listed(product.backend_requires, "the build backend"))
    now = plan.read_inputs(record)
    for key in changed_keys(record.inputs, now):
        name = key.partition(":")[2]
        if key == PLACE and PLACE not in record.inputs:
            continue
        if not key.startswith(("file:", "path:")):
            return False
        if name in product.files:
            # Whatever else is in a result's place is the user's, and is not to be overwritten.
            free = now[key] == MISSING or name in leftovers or name in product.libraries
            if not (free or name.startswith(plan.worktree.name(plan.folder))):
                return False
        elif name not in leftovers or record.inputs.get(key, MISSING) != MISSING:
            return False
    return True


def _copy_out(plan: Plan, entry: Path, record: Record, product: Product) -> bool:
    sources = {name: entry / str(number) for number, name in enumerate(product.files)}
    if any(file_digest(file) != record.inputs[f"file:{name}"] for name, file in sources.items()):
        return False
    outputs = Outputs(plan.worktree)
    outputs.remove()
    outputs.add(product.placed)
    for name, file in sources.items():
        target = plan.worktree.root / name
        if file_digest(target) != record.inputs[f"file:{name}"]:
            # By way of a rename, as a running process may have the old library mapped.
            draft = plan.folder / "restoring"
            shutil.copy(file, draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft, target)
    return True


def _names_worktree(root: Path, product: Product) -> bool:
    """Whether the result holds this worktree's path, so that it would misbehave in another."""
    from gpubuild.building.binaries import loaded_parts

    def holds_path(content: bytes) -> bool:
        return any(os.fsencode(root) in part for part in loaded_parts(content))

    # Device code is compressed, so a path that a macro put there would not be found.
    words = (root / product.commands).read_text().split('", "')
    if any(word.startswith("-D") and ROOT in word for word in words):
        return True
    with zipfile.ZipFile(root / product.wheel) as wheel:
        if any(holds_path(wheel.read(member)) for member in wheel.namelist()):
            return True
    return any(holds_path((root / name).read_bytes()) for name in product.files)
