"""The stages of a compile, as `nvcc --dryrun` lists them."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from gpubuild.building.compiler import gcc, steps
from gpubuild.building.compiler.steps import InDoubt
from gpubuild.guest.compiles.compilation import Compilation

_TESTED_VERSIONS = ({"-D__CUDACC_VER_MAJOR__=13", "-D__CUDACC_VER_MINOR__=0"},)
_UNTESTED_FLAGS = re.compile(r"(^|\s)--?(dryrun|time|keep|save-temps|dlto|dlink-time-opt)|lto_\d")
_THREADS = re.compile(r"(?:^|\s)(?:--threads|-t)[= ]*(\d+)")
_VARIABLE = re.compile(r"#\$ (\w+)=(.*)")
_REDIRECTION = re.compile(r" > \S+_stdout 2>\S+_stderr *$")
# nvcc hands each line to a shell. These are the lines that a shell would only split into words.
_ONLY_WORDS = re.compile(r"""(?:[\w@%+=:,./ -]|"(?:[^"$`\\]|\\["\\])*"|'[^']*')*""")
_CICC = '"$CICC_PATH/cicc"'


@dataclass(frozen=True)
class Listing:
    """Each stage needs only those above it. There is a device stage for each arch."""

    cwd: str
    env: dict[str, str]
    folder: Path
    """Holds all the files between the stages."""
    threads: int
    warnings: str
    """What nvcc itself says about the command."""
    preprocess_host: list[str]
    preprocess_device: list[list[str]]
    cudafe: list[str]
    cicc: list[list[str]]
    ptxas: list[list[str]]
    fatbinary: list[str]
    host: list[str]


def list_stages(compilation: Compilation, folder: Path) -> Listing:
    added = (os.environ.get(name, "") for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"))
    flags = " ".join([*compilation.flags, *added])
    if _UNTESTED_FLAGS.search(flags):
        raise InDoubt("a flag changes what nvcc writes")
    command = [
        compilation.compiler,
        "--dryrun",
        *compilation.flags,
        "-c",
        compilation.source,
        "-o",
        compilation.output,
    ]
    text = steps.require(command, compilation.cwd, os.environ | {"TMPDIR": str(folder)}).stderr
    threads = [int(count) or os.cpu_count() or 1 for count in _THREADS.findall(flags)]
    listing = parse_listing(text, compilation.cwd, folder, threads[-1] if threads else 1)
    nvcc = shutil.which(
        compilation.path(compilation.compiler)
        if "/" in compilation.compiler
        else compilation.compiler
    )
    if not (nvcc and os.path.samefile(nvcc, compilation.path(f"{listing.env.get('_HERE_')}/nvcc"))):
        raise InDoubt("a wrapper may set variables that the listing does not show")
    return listing


def parse_listing(text: str, cwd: str, folder: Path, threads: int) -> Listing:
    # The names hold nvcc's process id, and find their way into the host's input.
    text = re.sub(r"tmpxft_[0-9a-f]{8}_", "tmpxft_00000000_", text)
    env = dict(os.environ)
    stages: dict[str, list[list[str]]] = {}
    warnings = ""
    for line in filter(None, text.split("\n")):
        if line.startswith("nvcc warning"):
            warnings += f"{line}\n"
        elif not line.startswith("#$ "):
            raise InDoubt(f"not a stage: {line}")
        elif variable := _VARIABLE.fullmatch(line):
            env[variable[1]] = variable[2]
        elif not line.startswith(f"#$ rm {folder}/"):
            words = _words(line.removeprefix("#$ "), env)
            stages.setdefault(_kind(words), []).append(words)

    def only(kind: str) -> list[str]:
        if len(stages.get(kind, [])) != 1:
            raise InDoubt(f"not exactly one {kind} stage")
        return stages.pop(kind)[0]

    listing = Listing(
        cwd=cwd,
        env=env,
        folder=folder,
        threads=threads,
        warnings=warnings,
        preprocess_host=only("preprocess_host"),
        preprocess_device=stages.pop("preprocess_device", []),
        cudafe=only("cudafe++"),
        cicc=stages.pop("cicc", []),
        ptxas=stages.pop("ptxas", []),
        fatbinary=only("fatbinary"),
        host=only("host"),
    )
    if stages or len(listing.cicc) != len(listing.preprocess_device):
        raise InDoubt("unknown stages")
    if not any(version <= set(listing.preprocess_host) for version in _TESTED_VERSIONS):
        raise InDoubt("an untested version of nvcc")
    if Path(listing.host[-3]).parent != folder or not gcc.has_plain_flags(listing.host[1:]):
        raise InDoubt("the host stage reads or writes other files")
    return listing


def value_of(stage: list[str], flag: str) -> str:
    return stage[stage.index(flag) + 1]


def _words(line: str, env: dict[str, str]) -> list[str]:
    line = _REDIRECTION.sub("", line)
    if line.startswith(_CICC):
        line = shlex.quote(f"{env.get('CICC_PATH')}/cicc") + line.removeprefix(_CICC)
    if not _ONLY_WORDS.fullmatch(line):
        raise InDoubt(f"a shell would interpret {line}")
    return shlex.split(line)


def _kind(words: list[str]) -> str:
    if "-E" in words:
        return "preprocess_host" if words[-1].endswith(".cpp4.ii") else "preprocess_device"
    if "-c" in words and words[-2] == "-o" and words[-3].endswith(".cudafe1.cpp"):
        return "host"
    return os.path.basename(words[0])
