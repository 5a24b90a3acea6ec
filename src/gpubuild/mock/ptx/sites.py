"""The instructions that can stop a kernel, as `Site` in native/kernel/program.h has them."""

from dataclasses import dataclass, field

_NO_ACCESS = ("Space::kGeneric", "Access::kRead", "0")


@dataclass
class Site:
    place: str
    access: tuple[str, ...]
    """C++ for the space, the kind and the size, or nothing."""
    traits: set[str] = field(default_factory=set)
    rank: int = 0
    steps: range = range(0)

    def cpp(self) -> str:
        fields = [self.place, *self.access]
        if self.traits or self.rank or self.steps:
            fields = [self.place, *(self.access or _NO_ACCESS)]
            fields.append(" | ".join(sorted(self.traits)) or "0")
            fields += map(str, (self.rank, self.steps.start, self.steps.stop))
        return "{" + ", ".join(fields) + "}"
