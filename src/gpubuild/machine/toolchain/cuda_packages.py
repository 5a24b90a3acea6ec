"""Which of NVIDIA's packages holds a header."""

import re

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


def packages_with(header: str) -> tuple[str, str] | None:
    """The wheel's name, and conda's. NVIDIA's apt packages add the release to conda's names."""
    known = (row[1:] for row in _CUDA_PACKAGES if re.match(row[0], header))
    return next(known, None) if not header.endswith((".hpp", ".cu", ".cpp")) else None
