"""Runs one trial, and keeps what it left."""

import json
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gpubuild.base import console, input_files
from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove, write_atomically
from gpubuild.base.settings.loading import root_above
from gpubuild.machine import process
from gpubuild.machine.caller import seen_from
from gpubuild.machine.worktree import Worktree
from gpubuild.sessions.stress.options import Options
from gpubuild.sessions.stress.outcomes import Seen, Trial, judge_trial

LOG = "output.log"
# `python -m gpubuild`, but the project's own modules cannot shadow what gpubuild imports.
_GPUBUILD = (
    sys.executable,
    "-c",
    "import sys; sys.path[:] = filter(None, sys.path); import gpubuild.__main__",
)


@dataclass(frozen=True)
class Runner:
    options: Options
    worktree: Worktree
    called_from: Path
    environ: Mapping[str, str]
    folder: Path

    def require_same_root(self) -> None:
        if root_above(self._cwd) != self.worktree.root:
            raise GpubuildError(
                f"the trials would test {root_above(self._cwd)}, not {self.worktree.root}",
                fix=f"add a pyproject.toml, even an empty one, to {self.worktree.root}",
            )

    def run(self, number: int, arm: str) -> Trial:
        options = self.options
        folder = self.folder / f"{number:0{len(str(2 * options.runs))}}-{arm}"
        typed = (seen_from(self._cwd, self.called_from, word) for word in options.pytest_args)
        words = [options.lane, "--", *typed]
        settings = {
            "arm": arm,
            "variables": options.variables[arm],
            "command": ["gpubuild", *words],
            "cwd": str(self._cwd),
        }
        write_atomically(folder / "settings.json", json.dumps(settings, indent=1) + "\n")
        env, log = {**self.environ, **options.variables[arm]}, folder / LOG
        if options.timeout and not self._build(env, log):
            return Trial(number, arm, folder.name, 0.0, Seen("untested", "the build failed"))
        with self.worktree.locked():
            remove(self.worktree.reports)
        began = time.monotonic()
        status = process.limited(
            [*_GPUBUILD, *words], log, env=env, cwd=self._cwd, seconds=options.timeout or None
        )
        seconds = time.monotonic() - began
        seen = judge_trial(status, self._keep_reports(folder))
        return Trial(number, arm, folder.name, seconds, seen)

    def _build(self, env: dict[str, str], log: Path) -> bool:
        """Outside the time limit, as a long build is not a hang."""
        if self.options.lane == "test_mock":
            env = env | {"GPUBUILD_GPU": "mock"}
        return process.limited([*_GPUBUILD, "build"], log, env=env, cwd=self._cwd) == 0

    def _keep_reports(self, folder: Path) -> dict[str, Any] | None:
        """Copy the trial's reports, and return its report.json."""
        # Another run in this worktree may take the lock first, and replace them. The time is the
        # file system's, whose clock need not be this machine's.
        (folder / LOG).touch()
        ended = (folder / LOG).stat().st_mtime_ns
        reports = self.worktree.reports
        with self.worktree.locked():
            if not reports.is_dir() or _last_written(reports) > ended:
                return None
            shutil.copytree(reports, folder / "reports", symlinks=True, ignore=_special_files)
        try:
            report = input_files.read_json(folder / "reports/report.json", "the report")
        except GpubuildError as error:
            if (folder / "reports/report.json").exists():
                console.warn(error.message)
            return None
        return report if isinstance(report, dict) else None

    @cached_property
    def _cwd(self) -> Path:
        """Relative paths in variables start from this process's folder, so the trials share it."""
        here = Path.cwd()
        return here if root_above(here) == self.worktree.root else self.worktree.root


def _last_written(folder: Path) -> int:
    return max((path.lstat().st_mtime_ns for path in folder.iterdir()), default=0)


def _special_files(folder: str, names: list[str]) -> list[str]:
    """Sockets and pipes, which cannot be copied."""
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if path.is_socket() or path.is_fifo()]
