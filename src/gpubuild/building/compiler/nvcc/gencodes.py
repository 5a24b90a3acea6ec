"""Adapts the -gencode flags that a project hard-codes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NAMES = ("-gencode", "--generate-code")
_TARGET = re.compile(r"(sm|compute)_(\d+)([af]?)")


@dataclass(frozen=True)
class _Gencode:
    words: tuple[str, ...]
    virtual: str
    targets: list[tuple[str, str, str]]

    def fit(self, card: int) -> tuple[bool, int, str] | None:
        """How well it suits `card`, if at all. CUDA prefers machine code, then the newest."""
        fits = []
        for kind, number, suffix in self.targets:
            same_family = int(number) // 10 == card // 10
            portable = kind == "compute" and not suffix
            if int(number) == card or (
                int(number) < card and suffix != "a" and (same_family or portable)
            ):
                fits.append((kind == "sm", int(number), suffix))
        return max(fits, default=None)


def adapted(
    flags: Sequence[str], *, only_for: Sequence[int], ptx_for: Sequence[int]
) -> tuple[str, ...]:
    """Keep the code that the cards `only_for` would run, and add the PTX of what `ptx_for` would.

    Cards are numbered as in 90. If nothing suits `only_for`, everything is kept.
    """
    items = list(_parsed(flags))
    gencodes = [item for item in items if isinstance(item, _Gencode)]
    wanted = {best.virtual for card in only_for if (best := _best(gencodes, card))}
    kept = [gencode for gencode in gencodes if gencode.virtual in wanted or not wanted]
    with_ptx = {f"{kind}_{number}{suffix}" for g in kept for kind, number, suffix in g.targets}
    missing = {best.virtual for card in ptx_for if (best := _best(kept, card))} - with_ptx
    words: list[str] = []
    for item in items:
        if isinstance(item, str):
            words.append(item)
        elif item in kept:
            words += item.words
    return (*words, *(f"-gencode=arch={name},code={name}" for name in sorted(missing)))


def _best(gencodes: Sequence[_Gencode], card: int) -> _Gencode | None:
    fits = {fit: gencode for gencode in gencodes if (fit := gencode.fit(card))}
    return fits[max(fits)] if fits else None


def _parsed(flags: Sequence[str]) -> Iterator[str | _Gencode]:
    remaining = iter(flags)
    for flag in remaining:
        if flag.partition("=")[0] not in _NAMES:
            yield flag
            continue
        words = (flag, next(remaining, "")) if flag in _NAMES else (flag,)
        virtual = re.search(r"arch=(compute_\w+)", words[-1])
        targets = _TARGET.findall(re.sub(r"arch=\w+", "", words[-1]))
        yield from [_Gencode(words, virtual[1], targets)] if virtual and targets else words
