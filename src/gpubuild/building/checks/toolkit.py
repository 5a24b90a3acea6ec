"""The CUDA toolkit: does it have the headers and libraries that the build will ask for?"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.search_paths import SearchPaths
from gpubuild.machine.host.model import Toolkit
from gpubuild.machine.toolchain.cuda_packages import packages_with

_CONTEXT_HEADERS = ("ATen/cuda/CUDAContext.h", "ATen/cuda/CUDAContextLight.h")
_BEHIND_THE_CONTEXT = ("cusparse.h", "cublas_v2.h", "cublasLt.h", "cusolverDn.h")
# Not cuDNN's or NCCL's, which a project often includes only if an option is on.
_OFTEN_MISSING = (
    *_BEHIND_THE_CONTEXT,
    *("cufft.h", "curand.h", "curand_kernel.h", "nvrtc.h", "nvml.h", "cuda_profiler_api.h"),
)


def missing_cuda_headers(
    toolkit: Toolkit | None,
    includes: Mapping[str, str],
    project_files: Sequence[str],
    paths: SearchPaths,
) -> Iterator[Finding]:
    if toolkit is None:
        return
    users = {name: includes[name] for name in _OFTEN_MISSING if name in includes}
    if through := next((name for name in _CONTEXT_HEADERS if name in includes), None):
        users = dict.fromkeys(_BEHIND_THE_CONTEXT, f"{includes[through]}, by {through}") | users
    vendored = set(map(os.path.basename, project_files))
    missing = [
        name
        for name in dict.fromkeys([*_BEHIND_THE_CONTEXT, *users])
        if name not in vendored and not paths.has_header(name)
    ]
    if missing:
        needing = dict.fromkeys(users[name] for name in missing if name in users)
        packages = " ".join(
            dict.fromkeys(conda for _, conda in filter(None, map(packages_with, missing)))
        )
        yield Finding(
            Level.LIKELY if needing else Level.WARNING,
            f"the CUDA toolkit in {toolkit.root} has no {', '.join(missing)}",
            f"install {packages} for CUDA {toolkit.release} (these are conda's names; "
            f"apt's end in -{toolkit.release.replace('.', '-')})",
            [("used in", user) for user in needing or ["torch's ATen/cuda headers"]],
        )


def missing_runtime(toolkit: Toolkit | None, paths: SearchPaths, level: Level) -> Iterator[Finding]:
    if toolkit and not paths.has_library("libcudart.so"):
        # It would fail only at the link, after all the compiling.
        yield Finding(
            level,
            f"the CUDA toolkit in {toolkit.root} has no libcudart.so to link with",
            "install cuda-cudart-dev, or add the folder that holds it to LIBRARY_PATH",
        )


def other_nvcc(toolkit: Toolkit | None, environ: Mapping[str, str]) -> Iterator[Finding]:
    named = environ.get("PYTORCH_NVCC")
    if not (named and toolkit):
        return
    found = shutil.which(named.rpartition(" ")[2], path=environ["PATH"])
    if not found or os.path.realpath(found) != os.path.realpath(toolkit.nvcc):
        yield Finding(
            Level.WARNING,
            f"PYTORCH_NVCC has torch run {named}, and not the nvcc that was checked",
            "unset it, and name a toolkit with CUDA_HOME",
        )
