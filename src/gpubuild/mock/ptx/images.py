"""The PTX in a fatbin that a mock card would run."""

from pathlib import Path

from gpubuild.machine.gpus.fatbin import Image, read_fatbin
from gpubuild.machine.gpus.targets import best_target
from gpubuild.mock.ptx.errors import TooBig, Unsupported

MAX_FATBIN_BYTES = 2 << 30
MAX_PTX_BYTES = 1 << 30


def ptx_for(arch: int, file: Path, offset: int = 0) -> list[Image]:
    """The images of the best target for a card, numbered as in 90. Linked code has several."""
    fatbin, card = read_fatbin(file, offset), divmod(arch, 10)
    if fatbin.size > MAX_FATBIN_BYTES:
        raise TooBig(f"the fatbin at byte {offset} of {file}", fatbin.size, MAX_FATBIN_BYTES)
    targets = {image.target for image in fatbin.images if image.target.is_ptx}
    if not targets:
        raise Unsupported(
            f"the extension holds no PTX; add -gencode=arch=compute_{arch},code=compute_{arch} "
            "to its nvcc flags"
        )
    best = best_target(targets, card)
    if best is None:
        listed = ", ".join(sorted(map(str, targets)))
        newer = "newer than" if all(target.capability > card for target in targets) else "not for"
        raise Unsupported(
            f"the extension's only PTX ({listed}) is {newer} the mock's sm_{arch} card; "
            "choose a card that can run it with the `mock.gpus` setting"
        )
    return [image for image in fatbin.images if image.target == best]


def ptx_text(image: Image) -> bytes:
    if image.size > MAX_PTX_BYTES:
        raise TooBig("the PTX of one source file", image.size, MAX_PTX_BYTES)
    return image.content().rstrip(b"\0")
