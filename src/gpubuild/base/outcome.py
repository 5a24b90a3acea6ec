"""How a session ended."""

from dataclasses import dataclass

INTERRUPTED = 130


@dataclass(frozen=True)
class Outcome:
    status: int = 0
    summary: str = ""
    """The last line of a test run."""
    error: str = ""
    """What stopped the session. It has been shown already."""
