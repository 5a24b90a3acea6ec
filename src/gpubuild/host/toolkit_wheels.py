"""A CUDA compiler from NVIDIA's PyPI wheels, which needs no root."""

import platform
from collections.abc import Mapping
from pathlib import Path

from gpubuild import cache, console, process
from gpubuild.errors import GpubuildError
from gpubuild.host import installers
from gpubuild.host.model import Host

_FIRST_MAJOR_WITH_NVCC = 13  # The wheels of CUDA 12 hold ptxas but not nvcc.


def toolkit_from_wheels(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> Path:
    """The root of a toolkit for the CUDA release that the host's torch was built with."""
    release = ".".join((host.torch.cuda or "").split(".")[:2])
    major = int(release.partition(".")[0])
    fix = f"install a CUDA {release} toolkit, and put its nvcc on PATH or set CUDA_HOME to it"
    if major < _FIRST_MAJOR_WITH_NVCC:
        raise GpubuildError(
            f"found no nvcc for CUDA {major}, which the host's torch {host.torch.version} needs, "
            "and NVIDIA's wheels have none before CUDA 13",
            fix=fix,
        )
    requirement = f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={release}.*"

    def install(folder: Path) -> None:
        console.say("host", f"no nvcc for CUDA {major} here: installing {requirement} once")
        log = folder / "install.log"
        finished = process.logged(
            [*installers.PIP, "install", "--target", folder, requirement],
            log,
            env=installers.pip_environ(environ),
        )
        if not finished.ok:
            raise installers.pip_failure(f"cannot install {requirement}", finished, log, fix)

    key = cache.digest(requirement, platform.machine())
    return cache.cached_folder(cache_dir, "toolkits", key, install) / "nvidia" / f"cu{major}"
