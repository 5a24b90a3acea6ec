"""Finished builds, kept by content in the cache that worktrees share."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gpubuild.base import cache
from gpubuild.base.files import file_digest, remove
from gpubuild.building.planning.plan import Plan
from gpubuild.building.staleness.inputs import (
    MISSING,
    NEIGHBOURHOOD,
    PLACE,
    UNSETTLED,
    Inputs,
    changed_keys,
)
from gpubuild.building.staleness.outputs import Outputs
from gpubuild.building.staleness.record import Product, Record
from gpubuild.machine.requirements import declared

_RECORD = "record.json"
_TIES = (PLACE, NEIGHBOURHOOD)  # An entry has these only if it needs them.


def restore(plan: Plan) -> Record | None:
    """Put in place the result of any earlier build that had these same inputs."""
    store, outputs = (
        cache.Store(plan.settings.cache_dir, plan.settings.cache_bytes),
        Outputs(plan.worktree),
    )
    leftovers = {*outputs.names(), *_generated_and_unedited(plan)}
    for key in store.keys(
        _prefix(plan, plan.reader.read(plan.standing_keys("sources")), leftovers)
    ):
        with store.reading(key) as entry:
            if entry is None:
                continue
            record = Record.load(entry / _RECORD)
            if record.product and not _matches(plan, record, record.product, leftovers):
                continue
            if record.product and _copy_out(plan, entry, record, record.product):
                return replace(record, inputs=record.inputs | plan.reader.read(_TIES))
        store.discard(key)  # It is damaged.
    return None


def keep(plan: Plan, record: Record) -> None:
    # Imported late, as taking a build from the cache has no need of it.
    from gpubuild.building.caching.portability import without_needless_ties

    product, root = record.product, plan.worktree.root
    assert product is not None
    if UNSETTLED in record.inputs.values() or any(map(os.path.isabs, product.files)):
        return
    if not plan.settings.cache_bytes:
        return
    record = replace(record, inputs=without_needless_ties(plan, record.inputs, product))

    def fill(entry: Path) -> None:
        for number, name in enumerate(product.files):
            shutil.copy(root / name, entry / str(number))
        record.save(entry / _RECORD)

    standing = plan.standing_keys("sources") & record.inputs.keys()
    prefix = _prefix(plan, {key: record.inputs[key] for key in standing}, product.files)
    own = {f"file:{name}" for name in product.files}
    sources = {key: value for key, value in record.inputs.items() if key not in own}
    cache.Store(plan.settings.cache_dir, plan.settings.cache_bytes).add(
        prefix + cache.digest(sources), fill
    )


def _prefix(plan: Plan, standing: Inputs, made: Iterable[str]) -> str:
    """What can be known before a build. Entries with one prefix differ in what it then read."""
    ignored = {*_TIES, *(f"{kind}:{name}" for name in made for kind in ("file", "path"))}
    known = {k: v for k, v in standing.items() if k not in ignored and v != MISSING}
    return f"build-{cache.digest(plan.folder.name, known)}-"


def _generated_and_unedited(plan: Plan) -> Iterator[str]:
    """What the project's code wrote in the last build of any host, and is still as it was."""
    for record in map(Record.load, plan.folder.parent.glob(f"*/{plan.record_file.name}")):
        names = record.product.generated if record.product else []
        now = plan.reader.read(f"file:{name}" for name in names)
        yield from (key[5:] for key, value in now.items() if record.inputs.get(key) == value)


def _matches(plan: Plan, record: Record, product: Product, leftovers: set[str]) -> bool:
    # Headers may come from these.
    plan.packages.require("backend", declared.listed(product.backend_requires, "the build backend"))
    now = plan.read_inputs(record)
    for key in changed_keys(record.inputs, now):
        name = key.partition(":")[2]
        if key in _TIES and key not in record.inputs:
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
            remove(draft)
            shutil.copy(file, draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft, target)
    return True
