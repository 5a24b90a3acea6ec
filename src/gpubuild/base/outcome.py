"""How a session ended."""

from dataclasses import dataclass

from gpubuild.base.errors import GpubuildError

INTERRUPTED = 130


@dataclass(frozen=True)
class Outcome:
    status: int = 0
    summary: str = ""
    """The last line of a test run."""
    error: str = ""
    """What stopped the session. It has been shown already."""


def explained(error: OSError) -> GpubuildError:
    return GpubuildError(
        str(error),
        fix="check permissions and free disk space there; if that is the cache, "
        "GPUBUILD_CACHE_DIR moves it",
    )
