"""A header or a source that is not there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpubuild.building.diagnosis.model import Explanation, FailedBuild
from gpubuild.building.plan import Plan

_MISSING = re.compile(
    r"error: (?:(\S+): No such file|'(\S+)' file not found|cannot open source file \"(\S+)\")"
)
# How a header's name starts, NVIDIA's wheel, and conda's package.
_CUDA_PACKAGES = (
    ("cublas", "nvidia-cublas", "libcublas-dev"),
    ("cusparseLt", "nvidia-cusparselt", "cusparselt"),
    ("cusparse", "nvidia-cusparse", "libcusparse-dev"),
    ("cusolver", "nvidia-cusolver", "libcusolver-dev"),
    ("curand", "nvidia-curand", "libcurand-dev"),
    ("cufft", "nvidia-cufft", "libcufft-dev"),
    ("cufile", "nvidia-cufile", "libcufile-dev"),
    ("cudnn_frontend", "nvidia-cudnn-frontend", "cudnn-frontend"),
    ("cudnn", "nvidia-cudnn", "cudnn"),
    ("cupti", "nvidia-cuda-cupti", "cuda-cupti-dev"),
    ("nccl", "nvidia-nccl", "nccl"),
    ("npp", "nvidia-npp", "libnpp-dev"),
    ("nvjpeg", "nvidia-nvjpeg", "libnvjpeg-dev"),
    ("nvml", "nvidia-nvml-dev", "cuda-nvml-dev"),
    ("nvrtc", "nvidia-cuda-nvrtc", "cuda-nvrtc-dev"),
    ("nvtx3/", "nvidia-nvtx", "cuda-nvtx-dev"),
    ("cuda_profiler_api", "nvidia-cuda-profiler-api", "cuda-profiler-api"),
    ("cub/|thrust/|cuda/std/|nv/target", "nvidia-cuda-cccl", "cuda-cccl"),
    (r"cuda(_runtime\w*|_fp16|_bf16)?\.h", "nvidia-cuda-runtime", "cuda-cudart-dev"),
)
_ALWAYS_SUFFIXED = ("nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt")
_FIRST_UNSUFFIXED_MAJOR = 13
_TORCH_FOLDERS = ("torch/", "ATen/", "c10/", "caffe2/", "TH/", "THC/")


def empty_submodule(failure: FailedBuild) -> Explanation | None:
    for repo, name in _empty_submodules(failure.plan):
        if _was_wanted(repo / name, failure):
            return Explanation(
                f"the submodule {name} is not checked out: its folder is empty",
                f"run `git submodule update --init --recursive` in {repo}"
                if (repo / ".git").exists()
                else "clone the project with --recurse-submodules: archives leave them out",
            )
    return None


def _empty_submodules(plan: Plan) -> Iterator[tuple[Path, str]]:
    for repo in (plan.project.folder, *plan.project.folder.parents):
        if (repo / ".gitmodules").is_file():
            text = (repo / ".gitmodules").read_text(errors="replace")
            for name in re.findall(r"^\s*path\s*=\s*(.*\S)", text, re.MULTILINE):
                if not (repo / name).is_dir() or set(os.listdir(repo / name)) <= {".git"}:
                    yield repo, name
        if (repo / ".git").exists():
            return


def _was_wanted(folder: Path, failure: FailedBuild) -> bool:
    relative = os.path.relpath(folder, failure.plan.project.folder)
    named = re.compile(rf"(?:-I|(?<![\w.-])){re.escape(relative)}(?![\w.-])")
    if header := _missing_name(failure):
        if folder.name.lower() in header.lower().split("/")[:-1] or named.search(header):
            return True
        is_known = _cuda_packages(header) or header.startswith((*_TORCH_FOLDERS, "Python.h"))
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
        release = ".".join(plan.host.python_version.split(".")[:2])
        return Explanation(
            "the host's Python has no headers, or the build leaves their folder out",
            f"install them (python{release}-dev); with no root, use a Python from conda or uv",
        )
    if header.startswith(_TORCH_FOLDERS):
        return _torch_header(plan, header)
    cuda = plan.toolchain.cuda
    folders = cuda.toolkit.include_dirs if cuda else ()
    below = (folder / name for folder in folders for name in ("cccl", "nvtx3"))
    if holder := next((folder for folder in below if (folder / header).exists()), None):
        return Explanation(
            f"this CUDA keeps {header} in {holder}, where the compiler did not look",
            "add that folder to the extension's include folders, or to CPATH",
        )
    packages = _cuda_packages(header)
    return packages and _cuda_header(plan, header, *packages)


def _missing_name(failure: FailedBuild) -> str | None:
    said = _MISSING.search(failure.headline)
    return said and next(filter(None, said.groups()))


def _cuda_packages(header: str) -> tuple[str, str] | None:
    known = (row[1:] for row in _CUDA_PACKAGES if re.match(row[0], header))
    return next(known, None) if not header.endswith((".hpp", ".cu", ".cpp")) else None


def _torch_header(plan: Plan, header: str) -> Explanation:
    torch = plan.host.torch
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


def _cuda_header(plan: Plan, header: str, wheel: str, conda: str) -> Explanation | None:
    torch, cuda = plan.host.torch, plan.toolchain.cuda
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
