"""Finding the cause in the output of a failed build or import."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpubuild import console, process
from gpubuild.errors import GpubuildError
from gpubuild.host.model import Host

_COMPILER_ERROR = re.compile(
    r"^\S.*?(:\d+(:\d+)?|\(\d+\)|cc1\w*|\+\+|gcc|cc): (fatal |catastrophic )?error\b"
    r"|^error(\[E\d+])?: (?!command |Command |`cargo)|^(nvcc|ptxas|nvlink) .*(fatal|error)"
    r"|undefined reference to|ld: cannot find|^Killed$|panicked at"
)
_PYTHON_ERROR = re.compile(r"^[\w.]*(Error|Exception|Exit)\b.*")
_END_OF_EXCERPT = re.compile(r"^(\[\d+/\d+] |ninja: |Traceback |error: [Cc]ommand |$)")
_EXCERPT_LINES = 8
_PLACE = re.compile(  # gcc's, nvcc's and rustc's.
    r"(\S.*?):(\d+)(?::\d+)?: (?:fatal )?error\b"
    r"|(\S.*?)\((\d+)\): (?:catastrophic )?error\b"
    r"|error.*(?:\n +[^- ].*)*\n *--> (.+):(\d+):\d+"
)
_FIXES = (
    (
        r"Killed|signal 9|code=137|status 137|out of memory",
        "a compiler was killed, probably for lack of memory: try GPUBUILD_BUILD_JOBS={fewer_jobs}",
    ),
    (
        r"No space left|Disk quota exceeded",
        "free some disk space, for the worktree and for TMPDIR, and run again",
    ),
    (r"Python\.h: No such file", "install the host Python's headers (python3-dev)"),
    (
        r"Unsupported gpu architecture",
        "the project hard-codes an arch that this nvcc lacks, so `build.archs` cannot help: "
        "remove it from the project's flags",
    ),
    (r"Unknown CUDA arch", "the host's torch does not know that arch: change `build.archs`"),
    (r"C\+\+\d\d or later", "the project sets an older -std than this torch needs: remove it"),
    (
        r"No module named",
        "add the package that has it to `requires` in [build-system], or to `test.requirements`",
    ),
)


@dataclass(frozen=True)
class CompilerError:
    file: str
    """As the compiler wrote it."""
    line: int
    text: str


def compiler_errors(output: str) -> Iterator[CompilerError]:
    """Those that name a line of a file."""
    lines = console.without_colour(output).splitlines()
    for start in (i for i, line in enumerate(lines) if _COMPILER_ERROR.search(line)):
        if place := _PLACE.match(text := _excerpt(lines, start)):
            file, line = filter(None, place.groups())
            yield CompilerError(file, int(line), text)


def first_error(output: str) -> str | None:
    """The first compiler error with the lines that go with it, else the last Python error."""
    lines = output.splitlines()
    start = next((i for i, line in enumerate(lines) if _COMPILER_ERROR.search(line)), None)
    if start is None:
        errors = [i for i, line in enumerate(lines) if _PYTHON_ERROR.match(line)]
        if not errors:
            return None
        start = errors[-1]
    return _excerpt(lines, start)


def _excerpt(lines: list[str], start: int) -> str:
    excerpt = [lines[start]]
    for line in lines[start + 1 : start + _EXCERPT_LINES]:
        if _END_OF_EXCERPT.match(line) or _COMPILER_ERROR.search(line):
            break
        excerpt.append(line)
    return "\n".join(excerpt)


def build_failure(what: str, finished: process.Finished, log: Path, jobs: int) -> GpubuildError:
    cause = first_error(finished.stdout) or finished.tail
    if finished.status < 0:
        cause = process.describe_status(finished.status)
    fixes = (fix for pattern, fix in _FIXES if re.search(pattern, cause))
    return GpubuildError(
        f"{what} failed",
        details=[("cause", cause), ("log", str(log))],
        fix=next(fixes, "correct that error, and run again").format(fewer_jobs=max(1, jobs // 2)),
    )


def load_failure(module: str, cause: str, host: Host) -> GpubuildError:
    details = [("cause", cause)]
    fix = "correct that error, and run again"
    if symbol := re.search(r"undefined symbol: (\w+)", cause):
        details.append(("symbol", _demangled(symbol[1])))
        fix = (
            "add the source file or library that defines it to the extension; if it is torch's, "
            f"the module was not built for the host's torch {host.torch.version}"
        )
    elif library := re.search(r"([^\s:]+): cannot open shared object file", cause):
        folders = [host.prefix / "lib", host.torch.folder / "lib"]
        holder = next((folder for folder in folders if (folder / library[1]).exists()), None)
        fix = f"add {holder or 'the folder that holds it'} to the rpath or to LD_LIBRARY_PATH"
    elif "No module named" in cause:
        fix = "add the package that has it to the project's dependencies"
    return GpubuildError(f"{module} was built, but does not load", details=details, fix=fix)


def _demangled(symbol: str) -> str:
    if shutil.which("c++filt") is None:
        return symbol
    return process.capture(["c++filt", symbol]).stdout.strip() or symbol
