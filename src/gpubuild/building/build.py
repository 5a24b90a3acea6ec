"""Bringing a worktree's build up to date, by the cheapest way that is right."""

from collections.abc import Mapping, Sequence

from gpubuild.base import console
from gpubuild.base.settings.model import Settings
from gpubuild.building.installing.install import install_product
from gpubuild.building.planning.plan import Plan, make_plan
from gpubuild.building.result import Build, Tools
from gpubuild.building.staleness import inputs
from gpubuild.building.staleness.record import Record
from gpubuild.building.verifying.verify import OnMock, verify
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.host.model import Host
from gpubuild.machine.worktree import Worktree


def ensure_built(
    settings: Settings,
    worktree: Worktree,
    host: Host,
    gpus: Sequence[Gpu],
    environ: Mapping[str, str],
    on_mock: OnMock,
) -> Build:
    """Build if anything that the last build used has changed, then install and verify."""
    plan = make_plan(settings, worktree, host, gpus, environ)
    record = Record.load(plan.record_file)
    if reason := _why_stale(plan, record):
        record = _update(plan, reason)
        record.save(plan.record_file)
    else:
        console.say("build", "up to date")
    product = record.product
    assert product is not None
    for module in product.left_out:
        console.warn(f"no cargo here: {module}, which the project declares optional, is left out")
    install_product(plan, record, product)
    verify(plan, record, product, on_mock)
    toolchain, cuda = plan.toolchain, plan.toolchain.cuda
    nvcc = cuda.toolkit.version if cuda else None
    return Build(
        python=plan.python,
        environ=plan.runtime_environ(),
        library_paths=tuple(plan.library_paths()),
        package_dirs=tuple(plan.overlay.package_dirs(environ)),
        tools=Tools(nvcc, toolchain.cxx_version, toolchain.cargo_version),
        archs=cuda.archs if cuda else None,
        needs_device_code=toolchain.needs_device_code,
        plan=plan,
    )


def _why_stale(plan: Plan, last: Record) -> str | None:
    if last.product is None:
        return "nothing is built for this host"
    now = plan.read_inputs(last)
    changed = inputs.changed_keys(last.inputs, now)
    own = {f"file:{name}" for name in last.product.files}
    causes = [key for key in changed if key not in own] or changed
    return inputs.explain(causes, last.inputs, now) if causes else None


def _update(plan: Plan, reason: str) -> Record:
    # Imported late, to keep them off the path of a build with nothing to do.
    from gpubuild.building.caching import product_cache

    if record := product_cache.restore(plan):
        console.say("build", f"{reason}: taken from the cache")
        return record

    from gpubuild.building.backends.compile import compile_project
    from gpubuild.building.backends.objects import discard_untrusted
    from gpubuild.building.backends.replay import Recipe, replay

    plan.check()
    # The object files may be from another build than the last, if that came from the cache.
    file = plan.objects / "built.json"
    built = Record.load(file)
    now = plan.read_inputs(built)
    changed = inputs.changed_keys(built.inputs, now)
    recipe = Recipe.load(plan.objects) if built.product and plan.settings.shortcuts else None
    if recipe and recipe.covers(changed, now):
        console.say("build", f"{reason}: compiling what that affects")
        record = replay(plan, recipe, built, now)
    else:
        console.say(
            "build", f"{reason}: running the project's build, {plan.toolchain.jobs} at a time"
        )
        discard_untrusted(plan, changed, built, now)
        Record(now, built.scope).save(file)
        record = compile_project(plan, now)
    record.save(file)
    product_cache.keep(plan, record)
    return record
