"""What pytest tells gpubuild while it runs: one JSON object a line, one file a process.

The plugin imports this, so it uses only the standard library.
"""

import json
from dataclasses import dataclass
from json import dumps  # Bound now, because a test may patch the json module.
from pathlib import Path
from typing import Literal, get_args

Gpus = Literal["real", "mock", "none"]
LaneName = Literal["suite", "checks"]
Outcome = Literal[
    "passed", "flaky", "failed", "error", "not_run", "needs_real_gpu", "skipped", "xfailed"
]
Cause = Literal["", "crash", "timeout", "cuda-error"]

INTERNAL_ERROR = "pytest had an internal error"


@dataclass(frozen=True)
class WantsJunit:
    """The user gave pytest a --junitxml path."""

    path: str


@dataclass(frozen=True)
class Collecting:
    id: str


@dataclass(frozen=True)
class NotCollected:
    """A module or class that was skipped as a whole, or could not be imported."""

    id: str
    outcome: Outcome
    message: str
    details: str


@dataclass(frozen=True)
class Collected:
    """`checks` are the selected functions marked mock_cuda, whichever lane this is."""

    ids: list[str]
    checks: list[str]
    by_hand: bool


@dataclass(frozen=True)
class Started:
    id: str


@dataclass(frozen=True)
class Reported:
    """One step of the test that started last. `outcome` is None if the step decides nothing."""

    outcome: Outcome | None
    message: str
    details: str
    output: str
    seconds: float
    used_gpu: bool
    properties: dict[str, str]


@dataclass(frozen=True)
class Found:
    """The fields of one of the mock's findings. `test` is empty if none was running."""

    test: str
    finding: dict[str, str]


@dataclass(frozen=True)
class Listening:
    """The mock's findings from `offset` on in the file `log` have not been passed on yet."""

    log: str
    offset: int


@dataclass(frozen=True)
class Retrying:
    """A plugin such as pytest-rerunfailures has discarded this attempt at the test."""


@dataclass(frozen=True)
class Finished:
    """The test that started last is over, teardown included."""


@dataclass(frozen=True)
class Stopped:
    """pytest chose to stop early: Ctrl-C, -x, pytest.exit()."""

    reason: str


@dataclass(frozen=True)
class Broken:
    """Something went wrong that is no one test's fault."""

    message: str
    details: str
    fix: str


@dataclass(frozen=True)
class Ended:
    """The session's exit status, before any conftest could rewrite it. None from a worker."""

    status: int | None


Event = (
    WantsJunit
    | Collecting
    | NotCollected
    | Collected
    | Started
    | Reported
    | Found
    | Listening
    | Retrying
    | Finished
    | Stopped
    | Broken
    | Ended
)
_EVENT_TYPES = {kind.__name__: kind for kind in get_args(Event)}


def encode(event: Event) -> bytes:
    return dumps({"event": type(event).__name__, **vars(event)}).encode() + b"\n"


def read_streams(folder: Path) -> list[list[Event]]:
    """The events of each process that wrote into `folder`."""
    return [_read_stream(path) for path in sorted(folder.glob("*.jsonl"))]


def _read_stream(path: Path) -> list[Event]:
    events: list[Event] = []
    with path.open("rb") as stream:
        for line in stream:
            try:
                fields = json.loads(line)
            except ValueError:
                break  # Cut off by a kill. With no Ended, the process counts as having died.
            events.append(_EVENT_TYPES[fields.pop("event")](**fields))
    return events
