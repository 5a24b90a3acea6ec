"""What is remembered about a build."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpubuild import cache
from gpubuild.building.inputs import Inputs

_FORMAT = 1


@dataclass(frozen=True)
class Product:
    """What a finished build made. Paths are relative to the worktree where they lie inside it."""

    wheel: str
    backend_requires: list[str]
    homes: dict[str, str]
    """Package or module name -> its folder, or its file with no suffix."""
    libraries: dict[str, str]
    """File -> its dotted name, for each native library in the project's packages."""
    programs: list[str]
    left_out: list[str]


@dataclass(frozen=True)
class Record:
    inputs: Inputs = field(default_factory=dict)
    whole_tree: bool = False
    product: Product | None = None
    """None while a build runs, and so also after one has failed or been killed."""

    def save(self, file: Path) -> None:
        cache.save_state(file, _FORMAT, asdict(self))

    @classmethod
    def load(cls, file: Path) -> "Record":
        state = cache.load_state(file, _FORMAT) or {}
        product = state.pop("product", None)
        return cls(**state, product=product and Product(**product))
