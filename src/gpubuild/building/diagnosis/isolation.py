"""An installer that the project's build started, and that hid the host from a build of its own."""

import re

from gpubuild.building.diagnosis.model import Explanation, FailedBuild
from gpubuild.building.diagnosis.origins import lines_with
from gpubuild.machine.requirements.installed import Installed

_ISOLATED = re.compile(
    r"^\W*(Installing build dependencies|Getting requirements to build|Creating isolated env)"
    r"|/(pip-build-env-|build-env-|builds-v\d+/\.tmp)\w+/",
    re.MULTILINE,
)
_NO_MODULE = re.compile(r"^ *(ModuleNotFoundError: No module named '(\w+)[\w.]*')", re.MULTILINE)
_INSTALLER = r"""\bpip3?\b.*\b(install|wheel)\b|["']pip3?["']|-m\W+build\b|\bdevelop\b"""


def nested_build(failure: FailedBuild) -> Explanation | None:
    isolated = _ISOLATED.search(failure.output)
    missing = isolated and _NO_MODULE.search(failure.output, isolated.start())
    if not missing:
        return None
    module, overlay = missing[2], failure.plan.workspace.overlay
    installed = Installed(overlay.package_dirs(failure.plan.run_environ), overlay.host.markers)
    if module != "torch" and module not in installed:
        return None
    fix = "give that command --no-build-isolation (`python -m build`: --no-isolation)"
    if re.search(r"^running develop$", failure.output, re.MULTILINE):
        fix = (
            "`setup.py develop` starts that installer: "
            "run `pip install --no-build-isolation -e .` in its place"
        )
    return Explanation(
        "the project's build started an installer of its own, which builds in an isolated env: "
        f"the host's {module} cannot be seen from there",
        fix,
        lines_with(failure.plan.project, _INSTALLER),
        cause=missing[1],
    )
