"""The session's arguments, and its report for people and for programs."""

import argparse
import json
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import NoReturn

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.outcome import Outcome
from gpubuild.base.settings.model import Settings
from gpubuild.building.checks.finding import Finding, Level
from gpubuild.machine.caller import Caller
from gpubuild.sessions.doctor.differences import Difference, differences, ran_on_of, shown
from gpubuild.sessions.doctor.examination import Examination, examine_all

FORMAT = 1
_USAGE = "[--json] [REPORT.json]"
_OPTIONS = ("--json", "--help", "-h")
_REPORT = re.compile(r"[^-].*\.json", re.IGNORECASE | re.DOTALL)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GpubuildError(f"doctor: {message}", fix=f"give it only {_USAGE}")


def doctor(arguments: Sequence[str], load: Callable[[], Settings], caller: Caller) -> Outcome:
    """It loads the settings itself, since a mistake in them is a finding."""
    parser = _Parser(prog="gpubuild doctor", allow_abbrev=False)
    parser.add_argument("--json", action="store_true", help="print the findings to stdout as JSON")
    parser.add_argument(
        "report", nargs="?", help="a run's report.json, to compare this machine with"
    )
    options = parser.parse_args(_own(arguments))
    found, there = Examination(), None
    if options.report:
        there = found.step("report", ran_on_of, caller.called_from / options.report)
    if not found.errors:
        examine_all(load, caller, found)
    differing = differences(there, found.machine) if there and found.machine else None
    if options.json:
        _print_json(found, differing)
    else:
        _show(found)
        if differing is not None:
            console.say("differs", shown(differing))
    return Outcome(1 if found.errors else 0, _summary(found, there is not None))


def report_failure(failure: GpubuildError, arguments: Sequence[str]) -> None:
    """For what keeps the session from starting, such as a container engine that does not work."""
    if "--json" in arguments:
        _print_json(Examination(findings=[("machine", Finding.of(failure, Level.FATAL))]), None)


def _own(arguments: Sequence[str]) -> list[str]:
    """Every session gets the same arguments, so the rest may be pytest's."""
    own = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if word in _OPTIONS
        or (_REPORT.fullmatch(word) and (before in _OPTIONS or not before.startswith("-")))
    ]
    if others := [word for word in arguments if word not in own]:
        console.warn(f"doctor ignores {shlex.join(others)}: it takes {_USAGE}")
    return own


def _show(found: Examination) -> None:
    for topic, lines in found.facts.items():
        console.say(topic, "\n".join(lines))
    for _, finding in found.warnings:
        console.warn(finding.message, fix=finding.fix, details=finding.details)
    for _, finding in found.errors:
        console.show_error(finding.as_error())


def _print_json(found: Examination, differing: list[Difference] | None) -> None:
    report = {
        "format": FORMAT,
        "ok": not found.errors,
        "complete": found.machine is not None,
        "findings": [
            {
                "topic": topic,
                "level": "warning" if finding.level is Level.WARNING else "error",
                "stops_build": finding.level is Level.FATAL,
                "cause": finding.message,
                "fix": finding.fix,
                "details": [{"label": label, "text": text} for label, text in finding.details],
            }
            for topic, finding in (*found.errors, *found.warnings)
        ],
        "facts": found.facts,
        "machine": found.machine,
        "differences": None if differing is None else list(map(asdict, differing)),
    }
    print(json.dumps(report, indent=2), flush=True)


def _summary(found: Examination, was_to_compare: bool) -> str:
    counts = {"error": len(found.errors), "warning": len(found.warnings)}
    said = ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n)
    if found.machine is None:
        return f"{said}; the rest was not checked" + ", nor compared" * was_to_compare
    return said or "found nothing wrong"
