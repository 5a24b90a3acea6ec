"""Choosing between a replay and the project's whole build."""

from gpubuild.base import console
from gpubuild.base.settings.model import Settings
from gpubuild.building.backends.compile import compile_project
from gpubuild.building.backends.launching import launcher_environ
from gpubuild.building.backends.objects import discard_untrusted
from gpubuild.building.backends.replay import Recipe, replay
from gpubuild.building.planning.plan import Plan
from gpubuild.building.staleness.inputs import InputReader, changed_keys
from gpubuild.building.staleness.record import Record
from gpubuild.machine.env.packages import Packages


def update_objects(
    settings: Settings, plan: Plan, packages: Packages, reader: InputReader, reason: str
) -> Record:
    workspace = plan.workspace
    # The object files may be from another build than the last, if that came from the cache.
    file = workspace.objects / "built.json"
    built = Record.load(file)
    now = reader.reread(built.inputs, built.scope)
    changed = changed_keys(built.inputs, now)
    recipe = Recipe.load(workspace.objects) if built.product and settings.shortcuts else None
    if recipe and recipe.covers(changed, now):
        console.say("build", f"{reason}: compiling what that affects")
        environ = launcher_environ(settings, plan, editing=True)
        record = replay(plan, recipe, reader, environ, built, now)
    else:
        jobs = plan.toolchain.jobs
        console.say("build", f"{reason}: running the project's build, {jobs} at a time")
        discard_untrusted(workspace, reader.sources(built.scope), changed, built.inputs, now)
        Record(now, built.scope).save(file)
        record = compile_project(settings, plan, packages, reader, now)
    record.save(file)
    return record
