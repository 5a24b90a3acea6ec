"""What an explainer is given, and what it answers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gpubuild.building.planning.plan import Plan
from gpubuild.machine.host.model import Torch

Row = tuple[str, str]


@dataclass(frozen=True)
class Explanation:
    why: str
    fix: str
    evidence: Sequence[Row] = ()
    cause: str | None = None
    """The lines to quote, where the first error is not the telling one."""

    def rows(self, cause: str) -> list[Row]:
        return [("cause", self.cause or cause), ("why", self.why), *self.evidence]


@dataclass(frozen=True)
class _Failed:
    plan: Plan

    @property
    def torch(self) -> Torch:
        return self.plan.workspace.host.torch


@dataclass(frozen=True)
class FailedBuild(_Failed):
    status: int
    output: str
    cause: str
    """The first error. Later ones often only follow from it."""

    @property
    def headline(self) -> str:
        """The cause without the source lines that a compiler quotes, which may say anything."""
        return self.cause.partition("\n")[0]


@dataclass(frozen=True)
class FailedLoad(_Failed):
    cause: str
    mapped: Sequence[Path] = ()
    """The libraries in the process that failed, where they are known."""


_Failure = TypeVar("_Failure", FailedBuild, FailedLoad)


def first_explanation(
    failure: _Failure, explainers: Iterable[Callable[[_Failure], Explanation | None]]
) -> Explanation | None:
    for explain in explainers:
        with suppress(OSError):  # A folder that cannot be read must not cost the error itself.
            if explanation := explain(failure):
                return explanation
    return None
