"""Explains the libraries that a failed run's tests could not import."""

from pathlib import Path

from gpubuild.base import console
from gpubuild.building.result import Build
from gpubuild.lanes.reports.folder import JUNIT


def show_load_failures(build: Build, reports: Path) -> None:
    from gpubuild.building.diagnosis.loads import load_failures_in_tests  # Slow to import.

    for error in load_failures_in_tests(build, reports / JUNIT):
        console.show_error(error)
