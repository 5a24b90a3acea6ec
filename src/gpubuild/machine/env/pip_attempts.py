"""Running pip or pip-tools in the env, and deciding what to change when it fails."""

import importlib.util
from pathlib import Path

from gpubuild.base import console
from gpubuild.guest.probes import pip_internals
from gpubuild.guest.probes.pip_internals import Failure
from gpubuild.machine import process
from gpubuild.machine.host import installers
from gpubuild.machine.requirements.stand_ins import StandIns

_PACKAGES = {
    "pip": "pip",
    "piptools": "pip piptools build click packaging pyproject_hooks typing_extensions",
}
_FAILURE_FILE = "failure.json"


def tool_command(tool: str, python: Path, folder: Path) -> process.Command:
    """For one attempt. `folder` is a temporary one, in which `last_failure` finds how it went."""
    (folder / _FAILURE_FILE).unlink(missing_ok=True)
    if not (folder / "tools").exists():
        _link(_PACKAGES[tool].split(), folder / "tools")
    return [python, "-u", pip_internals.__file__, tool, folder / "tools", folder / _FAILURE_FILE]


def last_failure(folder: Path) -> Failure:
    return pip_internals.read_failure(folder / _FAILURE_FILE)


class Retries:
    """Each remedy is used once, so the attempts come to an end."""

    def __init__(self, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._isolated_build: process.Finished | None = None

    @property
    def is_isolated(self) -> bool:
        return self._isolated_build is None

    def remedy(self, failure: Failure, finished: process.Finished) -> bool:
        """Whether something has been changed, so that another attempt may succeed."""
        if failure.in_build and self.is_isolated:
            # It may need torch, declared or not, which an isolated build is never given.
            console.say(
                "env", "a package failed to build in isolation: trying it with the host's torch"
            )
            self._isolated_build = finished
            return True
        return self._stand_ins.relax(failure.conflicts)

    def details(self, failure: Failure, finished: process.Finished) -> list[tuple[str, str]]:
        """Rows for the error. If a build failed both ways, either may be the cause."""
        rows = [("pip", installers.explanation_in(finished))]
        if failure.in_build and self._isolated_build:
            rows.append(("in isolation", installers.explanation_in(self._isolated_build)))
        return rows


def _link(packages: list[str], folder: Path) -> None:
    """These are pure Python, so they serve any version of it."""
    folder.mkdir()
    for spec in map(importlib.util.find_spec, packages):
        if spec and spec.origin:
            module = Path(spec.origin)
            module = module.parent if spec.submodule_search_locations else module
            (folder / module.name).symlink_to(module)
