"""The files that a run leaves in the reports folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from gpubuild import cache
from gpubuild.errors import GpubuildError
from gpubuild.running.junit import junit_xml
from gpubuild.running.markdown import summary_markdown
from gpubuild.running.mock_report import MockReport
from gpubuild.running.records import LaneRecord
from gpubuild.running.reproduce import Reported
from gpubuild.running.totals import terminal_table
from gpubuild.running.verdict import Verdict

__all__ = ["Reported", "clear_reports", "terminal_table", "write_reports"]

_JUNIT, _JSON, _SUMMARY = "junit.xml", "report.json", "summary.md"
_JSON_FORMAT = 1


def clear_reports(reports: Path) -> None:
    """Remove the last run's reports, so that a run that dies early leaves none to be believed."""
    for name in (_JUNIT, _JSON, _SUMMARY):
        cache.remove(reports / name)


def write_reports(
    reports: Path,
    run: Reported,
    lanes: Sequence[LaneRecord],
    verdict: Verdict,
    found: MockReport | None = None,
) -> None:
    session = run.session
    junit = junit_xml(session, lanes, verdict)
    files = {
        reports / _JUNIT: junit,
        reports / _JSON: _report_json(session, lanes, verdict, found),
        reports / _SUMMARY: summary_markdown(session, lanes, verdict, found),
    }
    try:
        for path, text in files.items():
            cache.write_atomically(path, text)
        for path in {Path(name) for lane in lanes for name in lane.junit_paths}:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(junit, encoding="utf-8")  # In place: it may be a link or /dev/stdout.
    except OSError as error:
        raise GpubuildError(
            f"cannot write the report {path}: {error.strerror}",
            fix="check that its folder is writable and that the disk is not full",
        ) from error


def _report_json(
    session: str, lanes: Sequence[LaneRecord], verdict: Verdict, found: MockReport | None
) -> str:
    report = {
        "format": _JSON_FORMAT,
        "session": session,
        "passed": verdict.passed,
        "summary": verdict.summary,
        "problems": [problem.message for problem in verdict.problems],
        "lanes": [
            {
                "name": lane.name,
                "gpus": lane.gpus,
                "gpu_names": lane.gpu_names,
                "tests": [
                    {
                        "id": result.id,
                        "outcome": result.outcome,
                        "message": result.message,
                        "seconds": round(result.seconds, 3),
                        "used_gpu": result.used_gpu,
                    }
                    for result in lane.results
                ],
            }
            for lane in lanes
        ],
        "mock": found and found.as_json(),
    }
    return json.dumps(report, indent=1) + "\n"
