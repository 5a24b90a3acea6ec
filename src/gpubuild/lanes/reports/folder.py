"""The files that a run leaves in the reports folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.files import remove
from gpubuild.base.state import load_state, save_state
from gpubuild.lanes.judging.records import LaneRecord
from gpubuild.lanes.judging.verdict import Verdict
from gpubuild.lanes.model import Invocation, work_folder
from gpubuild.lanes.reports.json_report import report_json
from gpubuild.lanes.reports.junit import junit_xml
from gpubuild.lanes.reports.markdown import summary_markdown
from gpubuild.lanes.reports.mock_report import MockReport
from gpubuild.lanes.reports.page import report_html

_JUNIT, _JSON, _SUMMARY, _PAGE = "junit.xml", "report.json", "summary.md", "report.html"
_COPIES = "junit-copies.json"


def clear_reports(reports: Path) -> None:
    """Remove the last run's reports, so that a run that dies early leaves none to be believed."""
    for name in (_JUNIT, _JSON, _SUMMARY, _PAGE):
        remove(reports / name)


def junit_copies(reports: Path) -> list[Path]:
    """Where else the last run wrote its JUnit file, as pytest's --junitxml asked."""
    state = load_state(work_folder(reports) / _COPIES, 1)
    return list(map(Path, state["paths"])) if state else []


def write_reports(
    reports: Path,
    invocation: Invocation,
    lanes: Sequence[LaneRecord],
    verdict: Verdict,
    found: MockReport | None = None,
) -> None:
    files = {
        reports / _JUNIT: junit_xml(invocation.session, lanes, verdict),
        reports / _JSON: report_json(invocation, lanes, verdict, found),
        reports / _SUMMARY: summary_markdown(invocation, lanes, verdict, found),
        reports / _PAGE: report_html(invocation, lanes, verdict, found),
    }
    try:
        for path, parts in files.items():
            _write_atomically(path, parts)
        copies = sorted({name for lane in lanes for name in lane.junit_paths})
        if copies:
            save_state(work_folder(reports) / _COPIES, 1, {"paths": copies})
        for path in map(Path, copies):
            # In place: it may be a link or /dev/stdout.
            _write(path, junit_xml(invocation.session, lanes, verdict))
    except OSError as error:
        raise GpubuildError(
            f"cannot write the report {path}: {error.strerror}",
            fix="check that its folder is writable and that the disk is not full",
        ) from error


def _write_atomically(path: Path, parts: Iterable[str]) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _write(draft, parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, parts: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(parts)
