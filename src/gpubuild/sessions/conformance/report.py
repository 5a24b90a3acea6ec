"""conformance.md: the table of differences. It is made from the answers and the `Card` alone."""

from collections import Counter
from collections.abc import Collection, Sequence

from gpubuild.sessions.conformance.answers import Card
from gpubuild.sessions.conformance.comparison import Difference, part_of


def report(
    card: Card, profile: str, questions: Collection[str], found: Sequence[Difference]
) -> str:
    software = ", ".join(f"{name} {version}" for name, version in card.software.items())
    reasons = list(dict.fromkeys(each.why for each in found if each.why))
    rows = [
        [
            *map(_code, (each.question, each.gpu, each.mock)),
            each.extent,
            f"note {reasons.index(each.why) + 1}" if each.why else "**new**",
        ]
        for each in sorted(found, key=lambda each: bool(each.why))
    ]
    blocks = [
        f"# {card.name} (sm_{card.arch}) and the mock's {profile}",
        f"{software}.",
        counts(questions, found),
        _table(["Question", "GPU", "Mock", "Extent", "Why"], rows) if rows else "Nothing differs.",
        "\n".join(f"{number}. {why}" for number, why in enumerate(reasons, 1)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def counts(questions: Collection[str], found: Sequence[Difference]) -> str:
    known = Counter(part_of(each.question) for each in found if each.why)
    new = Counter(part_of(each.question) for each in found if not each.why)
    rows = [
        [part, *map(str, (asked, asked - known[part] - new[part], known[part], new[part]))]
        for part, asked in Counter(map(part_of, questions)).items()
    ]
    return _table(["Part", "Questions", "Same", "Known differences", "New differences"], rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").replace("|", r"\|").split()) + "`" if text else ""
