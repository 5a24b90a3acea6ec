"""The files that a run leaves in the reports folder."""

from pathlib import Path

from gpubuild import cache


def clear_reports(reports: Path) -> None:
    """Remove the last run's reports, so that a run that dies early leaves none to be believed."""
    cache.remove(reports)
