"""Bringing a worktree's build up to date."""

from gpubuild import cache, console
from gpubuild.building import inputs
from gpubuild.building.install import install_product
from gpubuild.building.objects import must_start_clean
from gpubuild.building.plan import Plan
from gpubuild.building.record import Record
from gpubuild.building.verify import OnMock, verify


def ensure_built(plan: Plan, on_mock: OnMock) -> None:
    """Build if anything that the last build used has changed, then install and verify."""
    record = _current_record(plan)
    product = record.product
    assert product is not None
    for module in product.left_out:
        console.warn(f"no cargo here: {module}, which the project declares optional, is left out")
    install_product(plan, product)
    verify(plan, record, product, on_mock)


def _current_record(plan: Plan) -> Record:
    file, root = plan.folder / "build.json", plan.worktree.root
    last = Record.load(file)
    files = (plan.worktree.name(plan.project.folder / name) for name in plan.project.files)
    keys = plan.reader.standing_keys(files, whole_tree=last.whole_tree)
    now = plan.reader.read(keys | last.inputs.keys())
    changed = inputs.changed_keys(last.inputs, now)
    if not last.inputs:
        reason = "first build for this host"
    elif last.product is None:
        reason = "the last build did not finish"
    elif changed:
        reason = inputs.explain(changed, last.inputs, now)
    elif not all((root / name).exists() for name in [last.product.wheel, *last.product.programs]):
        reason = "some of the last build is gone"
    else:
        console.say("build", "up to date")
        return last

    from gpubuild.building.compile import compile_project  # Kept off the path above, for speed.

    console.say("build", f"{reason}; up to {plan.toolchain.jobs} jobs")
    if must_start_clean(changed, last.inputs, now, root, plan.objects):
        cache.remove(file)
        cache.remove(plan.objects)
    Record(now, last.whole_tree).save(file)
    record = compile_project(plan, now)
    record.save(file)
    return record
