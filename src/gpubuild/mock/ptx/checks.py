"""Adds the strict checks that need a view of the whole function."""

from collections import defaultdict

from gpubuild.mock.ptx.frame import Frame
from gpubuild.mock.ptx.graph import Graph
from gpubuild.mock.ptx.rejoining import joins_in
from gpubuild.mock.ptx.speculation import hoisted_loads
from gpubuild.mock.ptx.unset import uses_of_unset_variables


def checks_before(frame: Frame, graph: Graph) -> dict[int, str]:
    """C++ to put before instructions, by their indices."""
    program, effects = frame.program, frame.effects
    code: dict[int, str] = defaultdict(str)

    joins = list(joins_in(graph)) if frame.function.is_kernel and program.threads_interact else []
    for join in joins:
        visits, waited = f"visits{join.place}", f"waited{join.place}"
        frame.storage.append(f"u32 {visits} = 0; bool {waited} = false;")
        site = program.site(effects[join.place].origin)
        guard = f"if ({waited}) " if join.only_after_waiting else ""
        code[join.place] += f"{guard}rejoin(t, {site}, ++{visits}, {waited}); {waited} = false; "
    for join in joins:
        for barrier in join.barriers:
            code[barrier] += f"waited{join.place} = true; "

    for hoisted in hoisted_loads(frame, graph):
        transfer, unused = effects[hoisted.load].transfer, f"unused{hoisted.load}"
        assert transfer
        transfer.site.traits.add("kHoisted")
        site = next(number for number, item in enumerate(program.sites) if item is transfer.site)
        frame.storage.append(f"bool {unused} = false;")
        code[hoisted.load] += f"{unused} = grid.races; "
        for use, condition in hoisted.uses.items():
            code[use] += f"if ({unused} && {condition}) {unused} = false, note_use(t, {site}); "

    for use in uses_of_unset_variables(effects):
        code[use] += f"use_unset_variable(t, {program.site(effects[use].origin)}); "
    return code
