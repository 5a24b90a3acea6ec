"""What a session hands over to have its tests run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.base.settings.model import Settings
from gpubuild.guest.protocol.events import Gpus
from gpubuild.guest.sharing.history import History
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.limits import Limits
from gpubuild.mock.checks import Checks
from gpubuild.mock.kernel_census import Launches


@dataclass(frozen=True)
class Machine:
    """The GPUs that tests get, and the whole environment that gives them."""

    gpus: Gpus
    gpu_names: tuple[str, ...]
    environ: Mapping[str, str]
    cards: Sequence[Gpu] = ()
    """In CUDA's order."""
    devices: tuple[str, ...] = ()
    """Those that the run may use."""
    hides_gpus: bool = True
    """Whether a process may be shown only its own."""

    def card_of(self, device: str) -> Gpu:
        return self.cards[int(device.removeprefix("cuda:"))]

    def device_of(self, card: Gpu) -> str:
        return f"cuda:{self.cards.index(card)}"

    @property
    def gpu_devices(self) -> list[str]:
        return [device for device in self.devices if device != "cpu"]


@dataclass(frozen=True)
class Share:
    """This process is one of several, on other machines too, that share a run's tests."""

    name: str
    count: int
    queue: Path
    done: Mapping[str, list[str]]
    """By lane, the tests that were run before these shards started."""
    finished: Sequence[str]
    """The lanes that were."""


@dataclass(frozen=True)
class TestRun:
    __test__ = False  # Or pytest would collect it wherever it is imported.

    session: str
    settings: Settings
    python: Path
    folder: Path
    """The worktree's, for reports, caches and durations."""
    typed_args: tuple[str, ...]
    limits: Limits
    in_ci: bool
    called_from: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    """The caller's variables that a command needs to repeat the run."""
    mock_checks: Checks | None = None
    launches: Launches = field(default_factory=Launches)
    ran_on: Mapping[str, object] = field(default_factory=dict)
    """Plain JSON, from `provenance`."""
    run_name: str = ""
    """For a folder of its own, if the jobs of an earlier run could still be writing."""
    share: Share | None = None
    _worth: dict[Gpus, Mapping[str, int]] = field(default_factory=dict, init=False, compare=False)

    @property
    def reports(self) -> Path:
        return self.folder / "reports"

    @property
    def pytest_args(self) -> tuple[str, ...]:
        return (*self.settings.test_args, *self.typed_args)

    @property
    def work(self) -> Path:
        return work_folder(self.reports) / self.run_name

    @property
    def prefix(self) -> str:
        """Sets this process's files apart from those of other shards."""
        return f"{self.share.name}-" if self.share else ""

    def lane_folder(self, lane: str) -> Path:
        return self.work / lane

    def history_file(self, gpus: Gpus) -> Path:
        return self.folder / "durations" / f"{self.session}-{gpus}.json"

    def workers_worth(self, gpus: Gpus) -> Mapping[str, int]:
        """By selection. Read once, as the file also holds every test's duration."""
        if gpus not in self._worth:
            self._worth[gpus] = History.load(self.history_file(gpus)).worth
        return self._worth[gpus]


def work_folder(reports: Path) -> Path:
    """The last run's events, logs and queue."""
    return reports / "run"
