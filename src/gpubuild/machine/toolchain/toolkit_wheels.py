"""A CUDA compiler from NVIDIA's PyPI wheels, which needs no root."""

import platform
from collections.abc import Mapping
from pathlib import Path

from gpubuild.base import cache, console
from gpubuild.base.errors import GpubuildError
from gpubuild.machine.host import installers
from gpubuild.machine.host.model import Host
from gpubuild.machine.toolchain.nvcc import machine_nvccs

_FIRST_MAJOR_WITH_NVCC = 13  # The wheels of CUDA 12 hold ptxas but not nvcc.
_KIND = "toolkits"


class ToolkitWheels:
    """For the CUDA release that the host's torch was built with."""

    def __init__(self, host: Host, cache_dir: Path, environ: Mapping[str, str]) -> None:
        self._host, self._cache_dir, self._environ = host, cache_dir, environ
        release = ".".join((host.torch.cuda or "").split(".")[:2])
        self._major = int(release.partition(".")[0])
        self._fix = (
            f"install a CUDA {release} toolkit, and put its nvcc on PATH or set CUDA_HOME to it\n"
            f"with no root: conda create --prefix DIR -c conda-forge cuda-toolkit={release}"
        )
        if self._major < _FIRST_MAJOR_WITH_NVCC:
            raise GpubuildError(
                f"found no nvcc for CUDA {self._major}, which the host's torch "
                f"{host.torch.version} needs, and NVIDIA's wheels have none before CUDA 13",
                details=[("found", nvcc) for nvcc in self._unsuitable()],
                fix=self._fix,
            )
        self.requirement = f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={release}.*"
        self._key = cache.digest(self.requirement, platform.machine())

    @property
    def are_installed(self) -> bool:
        return cache.is_cached(self._cache_dir, _KIND, self._key)

    def root(self) -> Path:
        """Installs them, the first time."""
        folder = cache.cached_folder(self._cache_dir, _KIND, self._key, self._install)
        return folder / "nvidia" / f"cu{self._major}"

    def _install(self, folder: Path) -> None:
        said = f"no nvcc for CUDA {self._major} here: installing {self.requirement} once"
        console.say("host", "\n".join([*self._unsuitable(), said]))
        log = folder / "install.log"
        finished = installers.run_pip(
            ["install", "--target", folder, self.requirement],
            log,
            installers.pip_environ(self._environ),
        )
        if not finished.ok:
            message = f"cannot install {self.requirement}"
            raise installers.pip_failure(message, finished, log, self._fix)

    def _unsuitable(self) -> list[str]:
        return list(map(str, machine_nvccs(self._host, self._cache_dir, self._environ)))
