"""What all the arms have in common: the hardware, the host, the compilers and the job count."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from gpubuild.base.settings.loading import load_settings
from gpubuild.machine.host.discovery import find_host
from gpubuild.machine.host.model import Host, Toolkit
from gpubuild.machine.limits import GIB, read_limits
from gpubuild.machine.toolchain import compilers
from gpubuild.machine.toolchain.toolkit import find_toolkit
from harness.subject import Subject

_COMPILER_BYTES = 3 * GIB
_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS")
# gpubuild takes no shortcuts in CI, with no bytecode the baselines would import torch slowly, and
# the others would let one arm use another's work.
_NOT_INHERITED = re.compile(
    r"CI$|PYTHONDONTWRITEBYTECODE|GPUBUILD_|S?CCACHE_|GIT_|CARGO_TARGET_DIR|TORCH_NO_COMPILER_WR"
)


@dataclass(frozen=True)
class Machine:
    host: Host
    toolkit: Toolkit | None
    jobs: int
    archs: str
    environ: dict[str, str]
    build_env: dict[str, str]
    """The project's `build.env`, which the baselines have to be given."""
    bytecode: Path
    """Where the baselines keep the host's bytecode, as they must not write to the host."""

    def describe(self) -> dict[str, str]:
        tools = [compilers.cxx_command(self.environ), ["ccache"]]
        versions = [compilers.version_of(tool, self.environ) for tool in tools]
        if self.toolkit:
            versions.append(f"nvcc {self.toolkit.version} for {self.archs}")
        return {
            **describe_host(self.host, self.environ),
            "tools": "; ".join(version.splitlines()[0] for version in versions if version),
            "jobs": str(self.jobs),
        }


def describe_host(host: Host, environ: dict[str, str]) -> dict[str, str]:
    limits, torch = read_limits(environ), host.torch
    cpu = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return {
        "hardware": f"{limits.cpus} CPUs ({cpu[1] if cpu else platform.machine()}), "
        f"{limits.memory_bytes / GIB:.0f} GiB of memory free",
        "host": f"torch {torch.version} ({torch.flavour}), Python {host.python_version}",
    }


def inherited_environ() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)}


def find_machine(
    subject: Subject, python: Path | None, jobs: int | None, archs: str, scratch: Path
) -> Machine:
    asked = {"GPUBUILD_HOST": str(python.absolute())} if python else {}
    settings = load_settings(subject.folder, {**os.environ, **asked})
    host = find_host(settings, os.environ)
    toolkit = find_toolkit(host, settings.cache_dir, os.environ) if host.torch.cuda else None
    jobs = jobs or read_limits(os.environ).jobs(_COMPILER_BYTES)
    environ = inherited_environ() | dict.fromkeys(_JOB_VARIABLES, str(jobs))
    if toolkit:
        environ |= {"CUDA_HOME": str(toolkit.root), "TORCH_CUDA_ARCH_LIST": archs}
    return Machine(host, toolkit, jobs, archs, environ, settings.build_env, scratch / "bytecode")
