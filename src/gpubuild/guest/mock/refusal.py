"""Ends what Python code on the mock cannot run."""

from typing import NoReturn

from gpubuild.guest.mock import control
from gpubuild.guest.mock.findings import NEEDS_REAL_GPU


def refuse(cause: str) -> NoReturn:
    control.report_unsupported(cause)
    raise RuntimeError(f"mock CUDA: {NEEDS_REAL_GPU}: {cause}")
