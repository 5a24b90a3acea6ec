"""What torch tells only in its own source files. Each answer is empty if it is not found there."""

import re
from pathlib import Path

from gpubuild.base import python_source
from gpubuild.building.sources import python_code
from gpubuild.building.sources.build_files import text_of


def archs_known_to(torch_folder: Path) -> list[str]:
    """Those that it takes in TORCH_CUDA_ARCH_LIST, as in 9.0a."""
    tree = python_source.parse(text_of(torch_folder / "utils/cpp_extension.py"))
    return python_code.strings_assigned_to("supported_arches", tree) if tree else []


def standard_needed_by(torch_folder: Path) -> int | None:
    """As in 20, for C++20."""
    header = text_of(torch_folder / "include/ATen/ATen.h")
    needed = re.search(r"__cplusplus\s*<\s*20(\d\d)\d\dL", header)
    return int(needed[1]) if needed else None
