"""Where two sets of answers differ, and which of those differences are known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import tomli

from gpubuild.machine.process import describe_status
from gpubuild.sessions.conformance.answers import ENDING, Answer, Answers, is_float
from gpubuild.sessions.conformance.programs import SUITE

_NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Known:
    """An entry of known_differences.toml. All but `why` are regular expressions."""

    why: str
    question: str
    gpu: str = ".*"
    mock: str = ".*"


@dataclass(frozen=True)
class Difference:
    question: str
    gpu: str
    mock: str
    extent: str
    """How far two arrays are apart, if both are at hand."""
    why: str
    """Empty unless it is known."""


def known_differences() -> list[Known]:
    entries = tomli.loads((SUITE / "known_differences.toml").read_text(encoding="utf-8"))
    return [Known(**entry) for entry in entries["known"]]


def part_of(question: str) -> str:
    return re.split("[/:]", question, maxsplit=1)[0]


def differences(gpu: Answers, mock: Answers, known: Sequence[Known]) -> list[Difference]:
    """A question that only one side answered counts too, and so does a failure of both."""
    found, missing = [], Answer(_NO_ANSWER)
    for question in {**gpu, **mock}:
        real, mocked = gpu.get(question, missing), mock.get(question, missing)
        if real != mocked or _is_failure(question, real):
            reasons = (
                entry.why
                for entry in known
                if re.search(entry.question, question)
                and re.fullmatch(entry.gpu, real.text)
                and re.fullmatch(entry.mock, mocked.text)
            )
            why = next(reasons, "")
            found.append(Difference(question, real.text, mocked.text, _extent(real, mocked), why))
    return found


def _is_failure(question: str, answer: Answer) -> bool:
    if question.endswith(ENDING):
        return answer.text != describe_status(0)
    return question.endswith(" outcome") and answer.text == "failed"


def _extent(gpu: Answer, mock: Answer) -> str:
    if not gpu.values or len(gpu.values) != len(mock.values):
        return ""
    gaps = [abs(a - b) for a, b in zip(gpu.values, mock.values, strict=True) if a != b]
    count = f"{len(gaps)} of {len(gpu.values)} values"
    return f"{count}, by up to {max(gaps):,} ulp" if gaps and is_float(gpu) else count
