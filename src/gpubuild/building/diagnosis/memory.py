"""A compiler that was killed, or ran out of memory."""

import re
import signal

from gpubuild.building.diagnosis.excerpts import compiler_errors
from gpubuild.building.diagnosis.model import Explanation, FailedBuild
from gpubuild.building.diagnosis.origins import lines_with
from gpubuild.building.planning.toolchain import Cuda
from gpubuild.building.tools import COMPILER_BYTES
from gpubuild.machine import process
from gpubuild.machine.limits import GIB, read_limits

_TOOL = r"[^\s:]+"
# Each is a whole message from its start, so that no source line or warning can pass for one.
_LAST_WORDS = re.compile(
    "|".join(
        f"^{words}.*"
        for words in (
            rf"{_TOOL}: (fatal error|internal compiler error): Killed",  # gcc
            r"collect2: (fatal )?error: ld terminated with signal 9",
            rf"{_TOOL}: out of memory allocating|^virtual memory exhausted",
            rf"{_TOOL}: error: unable to execute command: Killed",  # clang
            r"(rustc-)?LLVM ERROR: out of memory|^memory allocation of \d+ bytes failed",
            r"nvcc error *: .* died (due to signal 9|with status 0x(00000)?089)\b",
            r"ptxas fatal *: Memory allocation failure",
            r"(\S.*\(\d+\): c|C)atastrophic error: out of memory",
            r"FAILED: \[code=137]",  # ninja
            r"g?make(\[\d+])?: \*\*\* .*] (Killed|Error 137)$",
            r"  process didn't exit successfully: .*\((signal: 9\b|exit status: 137\))",  # cargo
            r"error: (command|`cargo) .* failed with (exit )?(code|status) (-9|137)$",
            r"(error: |\S*CalledProcessError: )Command .*(SIGKILL: 9|exit status 137\b)",
            rf"({_TOOL}: line \d+: +\d+ Killed |Killed$)",  # a shell
        )
    ),
    re.MULTILINE,
)
_THREADS = r"(?:--threads|(?<!\S)-t)[ =](\d+)"
_OTHER_JOB_VARIABLES = ("CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS")
_LONGEST_QUOTE = 200


def killed_compiler(failure: FailedBuild) -> Explanation | None:
    said = _LAST_WORDS.search(failure.output)
    if said is None and failure.status not in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return None
    if any(not _LAST_WORDS.match(error.text) for error in compiler_errors(failure.output)):
        return None  # More memory would not make that compile.
    project, toolchain = failure.plan.project, failure.plan.toolchain
    environ = toolchain.environ
    counts = {name: _count(environ.get(name, "")) for name in _OTHER_JOB_VARIABLES}
    own_counts = {name: count for name, count in counts.items() if count > toolchain.jobs}
    jobs = max([toolchain.jobs, *own_counts.values()])
    cpus, free = (limits := read_limits(environ)).cpus, limits.memory_bytes
    asked = _count(environ.get("NVCC_THREADS", ""))
    threads = _threads_in(failure.output, cpus) or asked or 1
    running = f"{jobs} job{'s' * (jobs > 1)}" + f" of {threads} nvcc threads" * (threads > 1)
    evidence = [("memory", f"{free / GIB:.0f} GiB free for {running}; one can take 3 GiB or more")]
    if jobs * threads == 1:
        fix = _fix_for_one_job(toolchain.cuda)
    else:
        room = max(1, min(jobs * threads // 2, free // COMPILER_BYTES))
        fewer = max(1, room // threads)
        changes = [f"{name}={fewer}" for name in ("GPUBUILD_BUILD_JOBS", *own_counts) if jobs > 1]
        lines = lines_with(project, r"--threads|NVCC_THREADS") if threads > room else []
        reads_variable = asked == threads or any("NVCC_THREADS" in text for _, text in lines)
        if threads > room:
            changes.append(
                f"NVCC_THREADS={room}" if reads_variable else f"with nvcc's --threads cut to {room}"
            )
        evidence += lines
        fix = "try " + " ".join(changes)
    return Explanation(
        "a compiler was killed or ran out of memory; a kill is most often for memory too",
        fix,
        evidence,
        cause=_shortened(said[0]) if said else process.describe_status(failure.status),
    )


def _fix_for_one_job(cuda: Cuda | None) -> str:
    ways = [
        "one compiler alone did not fit: give the build more memory or swap "
        "(docker's --memory, Slurm's --mem)",
        "or compile the largest source with less optimisation and no -g, or split it",
    ]
    if cuda and len(cuda.archs.archs) > 1:
        ways.append(f"or build for fewer archs than {cuda.archs}, with `build.archs`")
    return "\n".join(ways)


def _threads_in(output: str, cpus: int) -> int:
    """The most that an nvcc command in the log asked for. To nvcc, 0 is one for each CPU."""
    commands = (line for line in output.splitlines() if "nvcc " in line)
    asked = (int(count) for line in commands for count in re.findall(_THREADS, line))
    return max((count or cpus for count in asked), default=0)


def _count(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _shortened(line: str) -> str:
    """cargo and setuptools quote the whole command before they say how it ended."""
    line, half = line.strip(), _LONGEST_QUOTE // 2
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:half]} ... {line[-half:]}"
