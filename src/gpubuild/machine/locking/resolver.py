"""pip-compile, for the host's Python and with stand-ins for what the host provides."""

import re
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.redaction import without_secrets
from gpubuild.guest.probes.pip_internals import Failure
from gpubuild.machine import process
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.env.pip_attempts import Retries, last_failure, tool_command
from gpubuild.machine.env.pip_install import constraint_line, line
from gpubuild.machine.host import installers
from gpubuild.machine.host.model import Host
from gpubuild.machine.locking.comparing import FROM_THE_HOST
from gpubuild.machine.requirements import torch_tree
from gpubuild.machine.requirements.installed import Installed
from gpubuild.machine.requirements.model import Requirements, Wanted
from gpubuild.machine.requirements.requirement_files import Reader
from gpubuild.machine.requirements.stand_ins import (
    NO_SUCH_TORCH,
    StandIns,
    take_constraints,
)

_OPTIONS = (
    *("--no-config", "--no-header", "--no-emit-options", "--strip-extras"),
    "--allow-unsafe",  # Or setuptools would have no hash.
    "--verbose",  # Or pip would not say what conflicts.
    "--max-rounds=1000",  # Each old pin that has to go takes a round.
)
_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


class Resolver:
    def __init__(
        self,
        host: Host,
        project_name: str | None,
        folder: Path,
        environ: Mapping[str, str],
        log: Path,
    ) -> None:
        """`folder` is an empty one to work in."""
        self._host, self._folder, self._log = host, folder, log
        self._project_name = project_name
        # On the host's packages, for the source package that imports torch to tell what it needs.
        self._overlay = Overlay(folder / "env", host)
        self._overlay.remake(environ)
        self.host_packages = Installed(self._overlay.inherited_dirs(environ), host.markers)
        self.owned = torch_tree.host_owned(self.host_packages, host.torch.version)
        self._stand_ins = StandIns(self.owned, project_name)
        self._env = installers.pip_environ(self._overlay.activated(environ))
        self._constraints = take_constraints(self._env, self.owned, host.markers)
        self._notices: set[str] = set()

    def resolve(
        self, what: str, asked: Requirements, preferred: Sequence[Wanted], *, hashed: bool = True
    ) -> list[Wanted]:
        """The pins, stand-ins included. Each of `preferred` is kept if it can be."""
        self._write_inputs(asked)
        retries = Retries(self._stand_ins)
        while not (finished := self._attempt(preferred, hashed, retries.is_isolated)).ok:
            failure = last_failure(self._folder)
            if retries.remedy(failure, finished):
                continue
            if len(fewer := _less_those_in_the_way(preferred, failure)) == len(preferred):
                raise GpubuildError(
                    f"cannot lock {what}",
                    details=[*retries.details(failure, finished), ("log", str(self._log))],
                    fix="correct the requirement that pip names, or give pip an index that has it"
                    + "; if old pins are in the way, add --upgrade" * bool(preferred),
                )
            preferred = fewer
        return Reader(self._folder, {}).file(self._folder / "pins.txt").wanted

    def _write_inputs(self, asked: Requirements) -> None:
        wanted, constraints, notices = torch_tree.for_host(
            asked, self.host_packages, self.owned, self._host.markers
        )
        for notice in sorted(set(notices) - self._notices):
            console.warn(notice)
        self._notices.update(notices)
        # pip-tools gives no name to an editable requirement.
        lines = [line(e).removeprefix("-e ") for e in wanted if not self._is_project(e)]
        self._write("wanted.in", [*asked.pip_options, *lines])
        limits = [e for e in constraints + self._constraints if not self._is_project(e)]
        self._write("constraints.txt", list(map(constraint_line, limits)))

    def _is_project(self, entry: Wanted) -> bool:
        return entry.name is not None and entry.name == self._project_name

    def _attempt(
        self, preferred: Sequence[Wanted], hashed: bool, is_isolated: bool
    ) -> process.Finished:
        kept = (pin for pin in preferred if pin.name not in self._stand_ins.versions)
        self._write("pins.txt", [line(pin, pin.hashes) for pin in kept])
        self._write("stand-ins.txt", [self._wheel(*each) for each in self._stand_ins.metadata()])
        no_torch = self._write("no-torch.txt", [NO_SUCH_TORCH])
        command: process.Command = [
            *tool_command("piptools", self._overlay.python, self._folder),
            *("compile", *_OPTIONS),
            *("--constraint=constraints.txt", "--constraint=stand-ins.txt"),
            *(["--generate-hashes"] if hashed else []),
            f"--pip-args={shlex.quote(f'--build-constraint={no_torch}')}"
            if is_isolated
            else "--no-build-isolation",
            f"--output-file={self._folder / 'pins.txt'}",
            "wanted.in",
        ]
        finished = process.capture(command, env=self._env, cwd=self._folder)
        # It prints each URL that it pins, password and all, and CI uploads the log.
        said = without_secrets(f"{finished.stdout}\n{finished.stderr}")
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"$ {process.quoted(command)}\n{said}\n")
        last_round = re.split(r"ROUND \d+\s*$", said, flags=re.MULTILINE)[-1]
        shown = re.sub(r"-r wanted\.in \(line \d+\)", "what is listed", last_round)
        return replace(finished, stdout=shown, stderr="")

    def _wheel(self, name: str, stem: str, metadata: str) -> str:
        """A constraint to a URL keeps pip from any other, even of the very same version."""
        wheel = self._folder / f"{stem}-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for file, text in (("METADATA", metadata), ("WHEEL", _WHEEL), ("RECORD", "")):
                archive.writestr(f"{stem}.dist-info/{file}", text)
        return f"{name} @ {wheel.as_uri()}"

    def _write(self, name: str, lines: Sequence[str]) -> Path:
        (self._folder / name).write_text("\n".join(lines), encoding="utf-8")
        return self._folder / name


def _less_those_in_the_way(preferred: Sequence[Wanted], failure: Failure) -> Sequence[Wanted]:
    """pip-tools gives up the pin of a package that is fought over, but not of one that fights."""
    askers = {conflict.asker for conflict in failure.conflicts}
    fewer = [pin for pin in preferred if pin.name not in askers]
    if failure.is_unresolvable and len(fewer) == len(preferred):
        return [pin for pin in preferred if pin.source != FROM_THE_HOST]
    return fewer
