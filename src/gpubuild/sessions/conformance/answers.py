"""What a GPU, or the mock, answered, and the file in which a GPU's answers are kept."""

import hashlib
import json
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpubuild.base.errors import GpubuildError

ENDING, FINDINGS = ": how it ends", ": findings"
"""These end the questions that are asked about a whole program."""

_FORMAT = 1
_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}
_ARRAY_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


@dataclass(frozen=True)
class Answer:
    text: str
    """For an array, its type and a digest."""
    values: tuple[int, ...] = field(default=(), compare=False)
    """An array's, as numbers that count floats in their order. A stored answer has none."""


Answers = Mapping[str, Answer]
"""By question, as in `calls/copies: cudaMemset(a, 0, 1025)`."""


@dataclass(frozen=True)
class Card:
    """All that a report says of the machine."""

    name: str
    arch: int
    software: Mapping[str, str]


@dataclass(frozen=True)
class Record:
    card: Card
    answers: Answers


def read_answers(subject: str, lines: Iterable[str]) -> dict[str, Answer]:
    """Of a probe's lines. A label that comes again is numbered."""
    answers, seen = {}, Counter[str]()
    for label, tab, text in (line.rstrip("\n").partition("\t") for line in lines):
        if tab:
            seen[label] += 1
            numbered = label if seen[label] == 1 else f"{label} ({seen[label]})"
            answers[f"{subject}: {numbered}"] = read_answer(text)
    return answers


def read_answer(text: str) -> Answer:
    if not text.startswith("="):
        return Answer(text)
    name, _, digits = text[1:].partition(":")
    width = int(name.lstrip("bf"))
    values = tuple(array(_ARRAY_CODES[width], bytes.fromhex(digits)))
    if name in _FRACTION_BITS:
        values = tuple(_in_order(bits, width, _FRACTION_BITS[name]) for bits in values)
    return Answer(f"{name} {hashlib.sha256(repr(values).encode()).hexdigest()[:12]}", values)


def is_float(answer: Answer) -> bool:
    return answer.text.partition(" ")[0] in _FRACTION_BITS


def _in_order(bits: int, width: int, fraction_bits: int) -> int:
    """All NaNs are one here. A probe of its own asks which bits a NaN has."""
    sign = 1 << width - 1
    magnitude = bits & sign - 1
    if magnitude > sign - (1 << fraction_bits):
        return sign
    return ~magnitude if bits & sign else magnitude


def as_json(record: Record) -> str:
    answers = {question: answer.text for question, answer in record.answers.items()}
    content = {"format": _FORMAT, "card": asdict(record.card), "answers": answers}
    return json.dumps(content, indent=1) + "\n"


def load_record(file: Path) -> Record:
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise _not_a_record(file, str(error)) from error
    match content:
        case {"format": int(number)} if number > _FORMAT:
            raise GpubuildError(f"a newer gpubuild wrote {file}", fix="upgrade gpubuild")
        case {
            "card": {"name": str(name), "arch": int(arch), "software": dict(software)},
            "answers": dict(answers),
        }:
            texts = {question: Answer(str(text)) for question, text in answers.items()}
            return Record(Card(name, arch, software), texts)
    raise _not_a_record(file, "it has no card, or no answers")


def _not_a_record(file: Path, reason: str) -> GpubuildError:
    return GpubuildError(
        f"{file} is not a GPU's record: {reason}",
        fix="name the conformance.json that `gpubuild conformance` wrote",
    )
