"""A suite on a stub torch, run by the Slurm launcher on the tests' own two-node cluster."""

import json
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove
from support.containers import Podman  # type: ignore[import-not-found]
from support.repos import TOOLS, Repo  # type: ignore[import-not-found]
from support.slurm_cluster import Cluster  # type: ignore[import-not-found]
from support.stubs import StubHost  # type: ignore[import-not-found]

_LOOK_SECONDS = 0.02
_LEAVING_SECONDS = 10


class SlurmSuite:
    def __init__(self, folder: Path, cluster: Cluster, *, in_containers: bool = False) -> None:
        self.cluster = cluster
        self.output = folder / "output"
        host = StubHost(folder / "host").python
        variables = {"GPUBUILD_LAUNCHER": "slurm", "GPUBUILD_CACHE_DIR": folder / "cache"}
        variables["GPUBUILD_HOST"] = host
        self._podman = Podman(folder, _refuse) if in_containers else None
        if self._podman:
            variables |= self._podman.python_image(host)
            variables["GPUBUILD_GPU"] = "mock"  # The cluster's GPUs are stand-ins.
            variables["GPUBUILD_CONTAINER_ENV"] = '["SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"]'
        self._repo = Repo(folder / "project", "plain", **variables, **cluster.environ)
        self.folder = self._repo.folder
        self.reports = self.folder / ".gpubuild/reports"

    def write(self, files: Mapping[str, str]) -> None:
        """Replace the tests, and forget their durations."""
        for old in (self.folder / "tests", self.folder / ".gpubuild/durations", self.reports):
            remove(old)
        for name, text in files.items():
            self._repo.write(f"tests/{name}", text)

    def run(
        self,
        shards: int,
        arguments: Sequence[str] = (),
        watcher: Callable[[], None] = lambda: None,
        patience: float = 3600,
    ) -> int | None:
        """The exit status, or None if it hung."""
        with self.output.open("wb") as output:
            child = subprocess.Popen(
                [*self.cluster.prefix, TOOLS / "gpubuild", "test", "--", *arguments],
                cwd=self.folder,
                env=self._repo.environ | {"GPUBUILD_SLURM_SHARDS": str(shards)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + patience
        try:
            while (status := child.poll()) is None and time.monotonic() < deadline:
                watcher()
                time.sleep(_LOOK_SECONDS)
        finally:
            child.terminate()
            child.wait()
        return status

    def reported(self) -> list[dict[str, Any]]:
        file = self.reports / "report.json"
        lanes = json.loads(file.read_text())["lanes"] if file.exists() else []
        return [test for lane in lanes for test in lane["tests"]]

    def remove_containers(self) -> list[str]:
        """Those that were left."""
        left: list[str] = self._podman.containers() if self._podman else []
        if self._podman and left:
            self._podman.remove_all()
        return left

    def processes_left(self) -> list[psutil.Process]:
        """Those at work in the project's folder that do not go by themselves."""
        found = []
        for each in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(each.cwd()).is_relative_to(self.folder):
                    found.append(each)
        return psutil.wait_procs(found, _LEAVING_SECONDS)[1]


def _refuse(why: str) -> None:
    raise GpubuildError(why, fix="install it, or leave out --containers")
