"""pip's own parser of requirements files, which has no public interface.

pip's `parse_requirements` would follow includes with no limit, fetch URLs and drop the options, so
this uses the steps that it is made of. pip is imported late: that takes longer than a whole build
with nothing to do.
"""

import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, NoReturn

_TAKING_A_PATH = ("--editable", "--requirement", "--constraint", "--find-links")


class Line(NamedTuple):
    """One entry, with its continuations joined and its comment removed."""

    number: int
    requirement: str
    options: list[tuple[str, str]]
    """Each by its whole long name. A switch has an empty value."""


class BadLine(Exception):
    def __init__(self, number: int, cause: str) -> None:
        super().__init__(cause)
        self.number = number


def joined(physical_lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The number and the text of each entry."""
    from pip._internal.req.req_file import ignore_comments, join_lines

    yield from ignore_comments(join_lines(enumerate(physical_lines, start=1)))


def parsed(entries: Iterable[tuple[int, str]]) -> Iterator[Line]:
    from pip._internal.req.req_file import break_args_options, build_parser

    options: list[tuple[str, str]] = []

    def noting(name: str) -> Callable[..., None]:
        def note(written: str, value: str | None, *_: object) -> None:
            if value == "":
                refuse(f"{written} has no value")
            options.append((name, value or ""))

        return note

    def refuse(cause: str) -> NoReturn:
        raise ValueError(cause)

    parser = build_parser()
    vars(parser)["error"] = refuse
    for option in parser.option_list:
        vars(option)["process"] = noting(option.get_opt_string())
    for number, text in entries:
        requirement, rest = break_args_options(text)
        options.clear()
        try:
            _, more_words = parser.parse_args(shlex.split(rest))
        except ValueError as error:
            raise BadLine(number, str(error)) from error
        if more_words and len(options) == 1 and options[0][0] in _TAKING_A_PATH:
            # pip would drop these words, which are a marker or the rest of a path with a space.
            name, value = options[0]
            options[0] = name, value + rest.partition(value)[2].lstrip("'\"")
        yield Line(number, requirement.strip(), options.copy())
