"""The compilers, archs and variables that a build runs with."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.base import console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings
from gpubuild.building.planning.archs import ArchList, choose_archs, parse_archs
from gpubuild.building.sources.project import Project
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.gpus.targets import Capability
from gpubuild.machine.host.model import Host, Toolkit
from gpubuild.machine.limits import GIB, Limits, read_limits
from gpubuild.machine.toolchain import compilers
from gpubuild.machine.toolchain.toolkit import find_toolkit, installed_toolkit
from gpubuild.mock.profiles import profiles_named

COMPILER_BYTES = 3 * GIB  # nvcc's peak on a file that includes all of torch's headers.
_ARCHS_SETTING, _ARCHS_VARIABLE = "the `build.archs` setting", "TORCH_CUDA_ARCH_LIST"
_JOB_VARIABLES = ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS")
# CMake would link a static runtime: a second one beside torch's, which the mock cannot replace.
_SHARED_CUDA_RUNTIME = "-DCMAKE_CUDA_RUNTIME_LIBRARY=Shared"


@dataclass(frozen=True)
class Cuda:
    toolkit: Toolkit
    archs: ArchList
    overrules_project: bool
    """The `build.archs` setting chose them."""


@dataclass(frozen=True)
class Toolchain:
    cuda: Cuda | None
    needs_device_code: bool
    cxx_version: str
    cargo_version: str | None
    jobs: int
    environ: dict[str, str]

    def describe(self, host: Host) -> str:
        parts = [f"torch {host.torch.version} ({host.torch.flavour}) in {host.prefix}"]
        if self.cuda:
            toolkit, archs = self.cuda.toolkit, self.cuda.archs
            parts.append(
                f"nvcc {toolkit.version} (from {toolkit.origin}), {archs} ({archs.origin})"
            )
        return "\n".join(parts)


def choose_toolchain(
    settings: Settings,
    project: Project,
    overlay: Overlay,
    objects: Path,
    real_gpus: Sequence[Capability],
    environ: Mapping[str, str],
) -> Toolchain:
    host, env = overlay.host, {**environ, **settings.build_env}
    needs_device_code = must_hold_device_code(settings, project, host)
    toolkit = _toolkit(settings, project, host, env)
    cuda = None
    if toolkit:
        archs = archs_for(settings, real_gpus, toolkit.architectures, env)
        cuda = Cuda(toolkit, archs, overrules_project=archs.origin == _ARCHS_SETTING)
        env |= cuda_variables(cuda, env)
        env["CMAKE_ARGS"] = f"{_SHARED_CUDA_RUNTIME} {env.get('CMAKE_ARGS', '')}".strip()
    if (cuda or host.torch.hip) and settings.cuda is not False:
        env.setdefault("FORCE_CUDA", "1")
    jobs = count_jobs(settings.jobs, env, read_limits(env))
    env = dict.fromkeys(_JOB_VARIABLES, str(jobs)) | overlay.activated(env)
    env |= {
        "MAX_JOBS": str(jobs),
        "NINJA_STATUS": "[%f/%t] ",
        "PYTHONUNBUFFERED": "1",
        "CYTHON_FORCE_REGEN": "1",  # It would go by file times.
        # cargo keeps its old link after the host's torch changes, so each host gets a folder.
        "CARGO_TARGET_DIR": str(objects / "cargo"),
        "PYO3_PYTHON": str(overlay.python),
        "PYTHON_SYS_EXECUTABLE": str(overlay.python),
        "LIBTORCH_USE_PYTORCH": "1",
        "CMAKE_PREFIX_PATH": os.pathsep.join(
            filter(None, [env.get("CMAKE_PREFIX_PATH"), str(host.torch.folder / "share" / "cmake")])
        ),
    }
    rust = has_rust(settings, project)
    return Toolchain(
        cuda=cuda,
        needs_device_code=needs_device_code,
        cxx_version=compilers.version_of(compilers.cxx_command(env), env) or "unknown",
        cargo_version=compilers.version_of(["cargo"], env, project.folder) if rust else None,
        jobs=jobs,
        environ=env,
    )


def archs_for(
    settings: Settings,
    real_gpus: Sequence[Capability],
    supported: Sequence[int],
    env: Mapping[str, str],
) -> ArchList:
    source = "`build.env`" if _ARCHS_VARIABLE in settings.build_env else "the environment"
    asked = parse_archs(";".join(settings.archs), _ARCHS_SETTING) or parse_archs(
        env.get(_ARCHS_VARIABLE, ""), f"{_ARCHS_VARIABLE} in {source}"
    )
    mock_gpus = [profile.capability for profile in profiles_named(settings.mock_gpus)]
    forced = settings.gpu == "mock"
    return choose_archs(asked, real_gpus, mock_gpus, mock_is_forced=forced, supported=supported)


def has_rust(settings: Settings, project: Project) -> bool:
    return bool(settings.cargo_install) or any(name.endswith(".rs") for name in project.files)


def needs_toolkit(settings: Settings, project: Project) -> bool:
    """Given a CUDA torch."""
    if settings.cuda is not None:
        return settings.cuda
    if project.has_cuda_files or project.mentions("CUDAExtension", ["setup.py"]):
        return True
    if project.tool != "cmake" and not project.mentions("cmake", ["setup.py"]):
        return False
    # torch's CMake package demands a toolkit even of a project with no CUDA code.
    lists = [name for name in project.own_files if name.endswith("CMakeLists.txt")]
    return project.mentions("find_package(Torch", lists)


def must_hold_device_code(settings: Settings, project: Project, host: Host) -> bool:
    wanted = bool(project.own_cuda_files) if settings.cuda is None else settings.cuda
    if not wanted or host.torch.cuda or host.torch.hip:
        return wanted
    problem = f"the host's torch {host.torch.version} is CPU only, so no CUDA code can be built"
    fix = "set `host` to a Python that has a CUDA build of torch"
    if settings.cuda:
        raise GpubuildError(f"`build.cuda` is set, but {problem}", fix=fix)
    console.warn(
        f"the project has CUDA files, but {problem}",
        fix=f"{fix}; if a CPU build is what you want, set build.cuda = false",
    )
    return False


def _toolkit(
    settings: Settings, project: Project, host: Host, env: Mapping[str, str]
) -> Toolkit | None:
    if not host.torch.cuda:
        return None
    if needs_toolkit(settings, project):
        return find_toolkit(host, settings.cache_dir, env)
    return installed_toolkit(host, settings.cache_dir, env) if settings.cuda is False else None


def cuda_variables(cuda: Cuda, env: Mapping[str, str]) -> dict[str, str]:
    return toolkit_variables(cuda.toolkit, env) | {
        _ARCHS_VARIABLE: str(cuda.archs),
        "CUDAARCHS": ";".join(arch.for_cmake for arch in cuda.archs.archs),
    }


def toolkit_variables(toolkit: Toolkit, env: Mapping[str, str]) -> dict[str, str]:
    def with_folders(name: str, folders: Sequence[Path]) -> str:
        return os.pathsep.join(filter(None, [env.get(name), *map(str, folders)]))

    path = env["PATH"]
    if shutil.which("nvcc", path=path) != str(toolkit.nvcc):
        path = os.pathsep.join([str(toolkit.nvcc.parent), path])
    return {
        "PATH": path,
        "CUDA_HOME": str(toolkit.root),
        "CUDACXX": str(toolkit.nvcc),
        "CPATH": with_folders("CPATH", toolkit.include_dirs),
        "LIBRARY_PATH": with_folders("LIBRARY_PATH", toolkit.library_dirs),
        # Lets the mock, like NVIDIA's own tools, name the source line of a fault.
        "NVCC_APPEND_FLAGS": f"{env.get('NVCC_APPEND_FLAGS', '')} -lineinfo".strip(),
    }


def count_jobs(setting: int | None, env: Mapping[str, str], limits: Limits) -> int:
    def count(name: str) -> int:
        return int(env[name]) if re.fullmatch(r"\d{1,9}", env.get(name, "")) else 0

    threads = count("NVCC_THREADS") or 1
    jobs = setting or count("MAX_JOBS") or limits.jobs(COMPILER_BYTES, threads)
    room = max(1, limits.memory_bytes // COMPILER_BYTES)
    if jobs * threads > room:
        console.warn(
            f"{jobs} job{'s' * (jobs > 1)} of {threads} thread{'s' * (threads > 1)} "
            "may need more than "
            f"the {limits.memory_bytes / GIB:.0f} GiB of memory that is free",
            fix=f"set GPUBUILD_BUILD_JOBS={max(1, room // threads)}"
            + f" and NVCC_THREADS={room}" * (threads > room),
        )
    return jobs
