"""Telling, without running setup.py, that setuptools would ask for no more packages.

Asking it runs setup.py a second time, and with that another import of torch.
"""

import ast

from packaging.version import Version

from gpubuild.base import python_source
from gpubuild.building.sources import python_code
from gpubuild.building.sources.project import Project
from gpubuild.machine.requirements.installed import Installed

_FIRST_WITH_ITS_OWN_WHEEL = Version("70.1")


def asks_for_nothing(project: Project, installed: Installed) -> bool:
    """False when in doubt."""
    return (
        project.backend.startswith("setuptools.build_meta")
        and not project.backend_path
        and Version(installed.version("setuptools") or "0") >= _FIRST_WITH_ITS_OWN_WHEEL
        and not project.mentions("setup_requires", ["setup.py", "setup.cfg"])
        and not project.mentions("setup-requires", ["setup.cfg"])
        and _shows_every_keyword(python_source.syntax_tree(project.folder / "setup.py"))
    )


def _shows_every_keyword(tree: ast.Module | None) -> bool:
    """Whether it calls setuptools' own `setup`, and with no `**`."""
    if tree is None:
        return False
    names = {"setuptools.setup"}
    if "setuptools.setup" in python_code.imported_modules(tree):
        names.add("setup")
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and python_code.last_name(node.func) == "setup"
    ]
    return bool(calls) and all(
        python_code.dotted_name(call.func) in names and all(each.arg for each in call.keywords)
        for call in calls
    )
