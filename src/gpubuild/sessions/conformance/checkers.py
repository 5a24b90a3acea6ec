"""What compute-sanitizer and the mock each found, in the same words."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpubuild.guest.mock.findings import MockFinding
from gpubuild.machine.host.model import Toolkit

_SANITIZER = "compute-sanitizer"
_BAD_ADDRESS = "bad address"
_SANITIZER_SAYS = {
    _BAD_ADDRESS: r"is out of bounds|Out-of-range shared",
    "misaligned": r"is misaligned",
    "race": r"Race reported|hazard detected",
    "unwritten-read": r"Uninitialized __\w+__ memory read",
    "divergent-barrier": r"Barrier error detected. Divergent",
    "trap": r"Trace/breakpoint trap|device-side assert|Barrier error detected. Invalid arguments",
}
_BAD_ADDRESSES = ("out-of-bounds", "use-after-free", "host-pointer")


def find_sanitizer(toolkit: Toolkit, environ: Mapping[str, str]) -> Path | None:
    found = shutil.which(_SANITIZER, path=f"{toolkit.nvcc.parent}:{environ.get('PATH', '')}")
    return Path(found) if found else None


def found_by_sanitizer(output: str) -> str:
    kinds = {kind for kind, words in _SANITIZER_SAYS.items() if re.search(words, output)}
    if kinds or re.search(r"SUMMARY: 0 (errors|hazards)", output):
        return _in_words(kinds)
    return "an error of another kind, or no summary"


def found_by_mock(findings: Iterable[MockFinding]) -> str:
    return _in_words({_BAD_ADDRESS if f.kind in _BAD_ADDRESSES else f.kind for f in findings})


def _in_words(kinds: set[str]) -> str:
    return ", ".join(sorted(kinds)) or "nothing"
