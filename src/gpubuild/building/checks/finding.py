"""One thing that a check found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import ParamSpec, TypeVar

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError, explained
from gpubuild.machine.process import CommandTimeout

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


class Level(Enum):
    WARNING = auto()
    LIKELY = auto()
    """An error for `doctor`. `build` warns and goes on, as a project's files can only be guessed
    at without running them, and as a build may be meant for another machine."""
    FATAL = auto()


@dataclass(frozen=True)
class Finding:
    level: Level
    message: str
    fix: str
    details: Sequence[tuple[str, str]] = ()

    @classmethod
    def of(cls, error: GpubuildError, level: Level) -> "Finding":
        return cls(level, error.message, error.fix, error.details)

    def as_warning(self) -> "Finding":
        return replace(self, level=Level.WARNING)

    def as_error(self) -> GpubuildError:
        return GpubuildError(self.message, fix=self.fix, details=self.details)


def attempt(
    step: Callable[_Arguments, _Answer], *arguments: _Arguments.args, **named: _Arguments.kwargs
) -> tuple[_Answer | None, list[Finding]]:
    """The answer of one of the build's own steps, with what it warned of or failed on."""
    answer, failures = None, []
    with console.warnings_held() as warnings:
        try:
            answer = step(*arguments, **named)
        except CommandTimeout as error:  # A build is more patient.
            failures.append(Finding.of(error, Level.LIKELY))
        except GpubuildError as error:
            failures.append(Finding.of(error, Level.FATAL))
        except OSError as error:
            failures.append(Finding.of(explained(error), Level.LIKELY))
    return answer, [*(Finding.of(warning, Level.WARNING) for warning in warnings), *failures]
