"""A header or a source that is not there."""

import os
import re
from pathlib import Path

from gpubuild.building.diagnosis.model import Explanation, FailedBuild
from gpubuild.building.planning.toolchain import Cuda
from gpubuild.building.sources.submodules import absent_submodules
from gpubuild.machine.host.model import Torch
from gpubuild.machine.toolchain.cuda_packages import packages_with

_MISSING = re.compile(
    r"error: (?:(\S+): No such file|'(\S+)' file not found|cannot open source file \"(\S+)\")"
)
_ALWAYS_SUFFIXED = ("nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt")
_FIRST_UNSUFFIXED_MAJOR = 13
_TORCH_FOLDERS = ("torch/", "ATen/", "c10/", "caffe2/", "TH/", "THC/")


def empty_submodule(failure: FailedBuild) -> Explanation | None:
    for submodule in absent_submodules(failure.plan.project.folder):
        if _was_wanted(submodule.folder, failure):
            cause = f"the submodule {submodule.name} is not checked out: its folder is empty"
            return Explanation(cause, submodule.fix)
    return None


def _was_wanted(folder: Path, failure: FailedBuild) -> bool:
    relative = os.path.relpath(folder, failure.plan.project.folder)
    named = re.compile(rf"(?:-I|(?<![\w.-])){re.escape(relative)}(?![\w.-])")
    if header := _missing_name(failure):
        if folder.name.lower() in header.lower().split("/")[:-1] or named.search(header):
            return True
        is_known = packages_with(header) or header.startswith((*_TORCH_FOLDERS, "Python.h"))
        commands = (line for line in failure.output.splitlines() if " -I" in line)
        return not is_known and any(map(named.search, commands))
    if failure.headline.startswith("CMake Error"):  # It gives the path a paragraph of its own.
        return bool(named.search(failure.output.partition(failure.headline)[2]))
    is_absent = re.search(r"No such file|missing and no known rule|not exist", failure.headline)
    return bool(is_absent and named.search(failure.headline))


def missing_header(failure: FailedBuild) -> Explanation | None:
    plan, header = failure.plan, _missing_name(failure)
    if header is None:
        return None
    if header == "Python.h":
        release = ".".join(plan.workspace.host.python_version.split(".")[:2])
        return Explanation(
            "the host's Python has no headers, or the build leaves their folder out",
            f"install them (python{release}-dev); with no root, use a Python from conda or uv",
        )
    if header.startswith(_TORCH_FOLDERS):
        return _torch_header(failure.torch, header)
    cuda = plan.toolchain.cuda
    folders = cuda.toolkit.include_dirs if cuda else ()
    below = (folder / name for folder in folders for name in ("cccl", "nvtx3"))
    if holder := next((folder for folder in below if (folder / header).exists()), None):
        return Explanation(
            f"this CUDA keeps {header} in {holder}, where the compiler did not look",
            "add that folder to the extension's include folders, or to CPATH",
        )
    packages = packages_with(header)
    return packages and _cuda_header(failure.torch, cuda, header, *packages)


def _missing_name(failure: FailedBuild) -> str | None:
    said = _MISSING.search(failure.headline)
    return said and next(filter(None, said.groups()))


def _torch_header(torch: Torch, header: str) -> Explanation:
    folders = (torch.folder / "include", torch.folder / "include/torch/csrc/api/include")
    if holder := next((folder for folder in folders if (folder / header).exists()), None):
        return Explanation(
            f"{header} is in {holder}, where the compiler did not look",
            "use torch's CppExtension or CUDAExtension, or add that include folder",
        )
    return Explanation(
        f"the host's torch {torch.version} has no {header}: the code was written for another",
        "use a release of the project that supports this torch, or a `host` with the torch "
        "that it was written for",
    )


def _cuda_header(
    torch: Torch, cuda: Cuda | None, header: str, wheel: str, conda: str
) -> Explanation | None:
    if not torch.cuda:
        return Explanation(
            f"{header} is CUDA's, and the host's torch {torch.version} is {torch.flavour}",
            "set `host` to a Python that has a CUDA build of torch",
        )
    if cuda is None:
        return Explanation(
            f"{header} is CUDA's, and no toolkit was set up for this build",
            "set build.cuda = true if it compiles kernels; if not, set build.cuda = false, "
            "which takes the headers of an installed toolkit",
        )
    if any((folder / header).exists() for folder in cuda.toolkit.include_dirs):
        return None
    major = int(torch.cuda.partition(".")[0])
    if wheel in _ALWAYS_SUFFIXED or (major < _FIRST_UNSUFFIXED_MAJOR and "frontend" not in wheel):
        wheel += f"-cu{major}"
    return Explanation(
        f"{header} belongs to a CUDA library that neither {cuda.toolkit.root} nor the host has",
        f"install its CUDA {torch.cuda} release in the host: {wheel} with pip, "
        f"or {conda} with conda",
    )
