"""Runs the suite, then the mock-CUDA checks, each as a pytest process of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Lane:
    gpus: Literal["real", "mock", "none"]
    gpu_names: tuple[str, ...]
    environ: Mapping[str, str]


@dataclass(frozen=True)
class TestRun:
    __test__ = False

    session: str
    python: Path
    project: Path
    reports: Path
    pytest_args: tuple[str, ...]
    workers: int
    in_ci: bool


@dataclass(frozen=True)
class Verdict:
    passed: bool
    summary: str


def run_tests(run: TestRun, suite: Lane, checks: Callable[[], Lane] | None) -> Verdict:
    raise NotImplementedError
