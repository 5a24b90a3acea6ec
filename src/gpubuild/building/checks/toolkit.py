"""The CUDA toolkit: does it have the headers and libraries that the build will ask for?"""

import os
import shutil
from collections.abc import Iterator

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.subject import Subject
from gpubuild.machine.toolchain.cuda_packages import packages_with

_CONTEXT_HEADERS = ("ATen/cuda/CUDAContext.h", "ATen/cuda/CUDAContextLight.h")
_BEHIND_THE_CONTEXT = ("cusparse.h", "cublas_v2.h", "cublasLt.h", "cusolverDn.h")
# Not cuDNN's or NCCL's, which a project often includes only if an option is on.
_OFTEN_MISSING = (
    *_BEHIND_THE_CONTEXT,
    *("cufft.h", "curand.h", "curand_kernel.h", "nvrtc.h", "nvml.h", "cuda_profiler_api.h"),
)


def _headers(subject: Subject) -> Iterator[Finding]:
    if subject.toolkit is None:
        return
    includes = subject.includes
    users = {name: includes[name] for name in _OFTEN_MISSING if name in includes}
    if through := next((name for name in _CONTEXT_HEADERS if name in includes), None):
        users = dict.fromkeys(_BEHIND_THE_CONTEXT, f"{includes[through]}, by {through}") | users
    vendored = set(map(os.path.basename, subject.project.files))
    missing = [
        name
        for name in dict.fromkeys([*_BEHIND_THE_CONTEXT, *users])
        if name not in vendored and not subject.search_paths.has_header(name)
    ]
    if missing:
        needing = dict.fromkeys(users[name] for name in missing if name in users)
        packages = " ".join(
            dict.fromkeys(conda for _, conda in filter(None, map(packages_with, missing)))
        )
        toolkit = subject.toolkit
        yield Finding(
            Level.LIKELY if needing else Level.WARNING,
            f"the CUDA toolkit in {toolkit.root} has no {', '.join(missing)}",
            f"install {packages} for CUDA {toolkit.release} (these are conda's names; "
            f"apt's end in -{toolkit.release.replace('.', '-')})",
            [("used in", user) for user in needing or ["torch's ATen/cuda headers"]],
        )


def _runtime_library(subject: Subject) -> Iterator[Finding]:
    if subject.toolkit and not subject.search_paths.has_library("libcudart.so"):
        # It would fail only at the link, after all the compiling.
        yield Finding(
            subject.level_for_nvcc,
            f"the CUDA toolkit in {subject.toolkit.root} has no libcudart.so to link with",
            "install cuda-cudart-dev, or add the folder that holds it to LIBRARY_PATH",
        )


def _other_nvcc(subject: Subject) -> Iterator[Finding]:
    named, toolkit = subject.environ.get("PYTORCH_NVCC"), subject.toolkit
    if not (named and toolkit):
        return
    found = shutil.which(named.rpartition(" ")[2], path=subject.environ["PATH"])
    if not found or os.path.realpath(found) != os.path.realpath(toolkit.nvcc):
        yield Finding(
            Level.WARNING,
            f"PYTORCH_NVCC has torch run {named}, and not the nvcc that was checked",
            "unset it, and name a toolkit with CUDA_HOME",
        )


CHECKS = (_headers, _runtime_library, _other_nvcc)
