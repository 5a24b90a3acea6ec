"""Ends what Python code on the mock cannot run."""

from typing import NoReturn

from gpubuild.mock import control
from gpubuild.mock.findings import NEEDS_REAL_GPU


def refuse(cause: str) -> NoReturn:
    control.report_unsupported(cause)
    raise RuntimeError(f"mock CUDA: {NEEDS_REAL_GPU}: {cause}")
