"""A library that is not found, or is older than a binary needs."""

import os
import re
import shlex
from pathlib import Path

from gpubuild.building.binaries import read_linkage
from gpubuild.building.diagnosis import search_path
from gpubuild.building.diagnosis.model import Explanation, FailedBuild, FailedLoad, Row
from gpubuild.building.diagnosis.torch_builds import host_row, is_below, package_of
from gpubuild.machine.env.overlay import Overlay
from gpubuild.machine.host.model import Torch

NOT_FOUND = re.compile(r"Error: ([^\s:]+): cannot open shared object file: No such file")
TOO_OLD = re.compile(r"Error: (/.+?): version `([^']+)' not found \(required by (.+)\)")

_DRIVER = ("libcuda.so", "libnvidia-ml.so")
_CUDA_LIBRARY = re.compile(
    r"lib(cu(dart|blas|fft|rand|solver|sparse|dnn|pti)|nv[rJ]|nccl)\w*\.so\."
)
_TORCH_LIBRARY = re.compile(r"lib(torch|c10)(_\w+)?\.so")
_CXX_VERSIONS = ("GLIBCXX", "CXXABI", "GCC", "GOMP", "OMP")
_CONDA_PACKAGES = {"GCC": "libgcc", "GOMP": "libgomp", "OMP": "libgomp"}


def not_found_by_linker(failure: FailedBuild) -> Explanation | None:
    said = re.search(r"(?:cannot find|unable to find library) -l([\w+.-]*[\w+])", failure.headline)
    if said is None:
        return None
    plan, name = failure.plan, f"lib{said[1]}.so"
    folders = search_path.known_folders(plan.workspace.overlay, plan.toolchain)
    folders += [folder / "stubs" for folder in folders]  # These are made for linking.
    if holder := next((folder for folder in folders if (folder / name).exists()), None):
        return Explanation(
            f"{name} is in {holder}, where the linker did not look",
            "add that folder to the extension's library folders, or to LIBRARY_PATH",
        )
    return _absent_from_torch(failure.torch, name) or Explanation(
        f"neither the host, the toolkit nor the linker's folders have {name}",
        "install the library's development package, or add its folder to LIBRARY_PATH",
    )


def not_found(failure: FailedLoad) -> Explanation | None:
    said = NOT_FOUND.search(failure.cause)
    if said is None:
        return None
    plan, overlay, name = failure.plan, failure.plan.workspace.overlay, said[1]
    if name.startswith(_DRIVER):
        return Explanation(
            f"{name} comes with NVIDIA's driver, which this machine or container lacks",
            "run where there is a GPU (docker needs --gpus), or on the mock: GPUBUILD_GPU=mock",
        )
    own = search_path.project_libraries(plan.project.folder)
    needers = [f for f in own if (linkage := read_linkage(f)) and name in linkage.needed]
    evidence = [("needed by", plan.workspace.worktree.name(file)) for file in needers[:1]]
    if "/" in name:
        return Explanation(f"there is no file {name}", "correct the path, or build that file")
    if found := _other_cuda(overlay, name, evidence) or _absent_from_torch(failure.torch, name):
        return found
    why = f"no symbol is at fault: the loader cannot find {name}"
    if needers and (mate := next((file for file in own if file.name == name), None)):
        way = f"$ORIGIN/{os.path.relpath(mate.parent, needers[0].parent)}".removesuffix("/.")
        return Explanation(
            why,
            f"link with -Wl,-rpath,{shlex.quote(way)}, or add {mate.parent} to LD_LIBRARY_PATH",
            evidence,
        )
    folders = [
        *search_path.known_folders(overlay, plan.toolchain),
        *search_path.linker_folders(plan.project.folder, plan.workspace.log),
    ]
    if holder := next((folder for folder in folders if (folder / name).exists()), None):
        fix = f"add {holder} to the rpath or to LD_LIBRARY_PATH"
        if holder == failure.torch.folder / "lib" and not failure.mapped:
            fix = f"import torch first, or {fix}"
        return Explanation(why, fix, evidence)
    return Explanation(
        f"{why}, which is not in the host, torch, NVIDIA's wheels or the toolkit",
        "install it, or add the folder that holds it to the rpath or to LD_LIBRARY_PATH",
        evidence,
    )


def _other_cuda(overlay: Overlay, name: str, evidence: list[Row]) -> Explanation | None:
    """Another major of a CUDA library than torch's. Loading both would hide the mismatch."""
    stem = _CUDA_LIBRARY.match(name)
    if stem is None:
        return None
    torch = overlay.host.torch
    names = [
        f.name for folder in search_path.host_folders(overlay) for f in folder.glob(f"{stem[0]}*")
    ]
    if stem[0] == "libcudart.so." and torch.cuda:
        names.append(stem[0] + torch.cuda.partition(".")[0])
    major = name.removeprefix(stem[0]).partition(".")[0]
    if not names or any(n.removeprefix(stem[0]).partition(".")[0] == major for n in names):
        return None
    return Explanation(
        f"a binary was made for another CUDA: it needs {name}, and torch uses {min(names)}",
        f"build or install it for CUDA {torch.cuda}; if this build linked it, "
        "take the other toolkit out of its -L flags and LIBRARY_PATH",
        [*evidence, host_row(torch)],
    )


def _absent_from_torch(torch: Torch, name: str) -> Explanation | None:
    if not _TORCH_LIBRARY.fullmatch(name) or (torch.folder / "lib" / name).exists():
        return None
    return Explanation(
        f"{name} belongs to another build of torch: the host's has none",
        "set `host` to a Python that has a CUDA build of torch"
        if "cuda" in name and not torch.cuda
        else "build or install what needs it for the host's torch",
        [host_row(torch)],
    )


def too_old(failure: FailedLoad) -> Explanation | None:
    said = TOO_OLD.search(failure.cause)
    if said is None:
        return None
    plan, library, version, needer = failure.plan, Path(said[1]), said[2], Path(said[3])
    family = version.rpartition("_")[0]
    needs, has = read_linkage(needer), read_linkage(library)
    needed = _newest(needs.versions_needed if needs else (), family) or version
    offered = _newest(has.versions_defined if has else (), family)
    route = search_path.brought_by(library, plan.run_environ, needs)
    compiler = f", compiled by {needs.compiler}" if needs and needs.compiler else ""
    evidence = [
        ("needs", f"{needed}: {needer}{compiler}"),
        (
            "loaded",
            f"{f'up to {offered}' if offered else 'no such version'}: {library.resolve()}"
            + (f", through {route}" if route else ""),
        ),
    ]
    in_host = is_below(library, plan.workspace.host.prefix)
    package = package_of(plan.workspace.overlay, plan.run_environ, needer)
    if family == "GLIBC":
        fixes = ["build it on this system, or on one as old: glibc cannot be replaced in an env"]
    elif route and not in_host:
        fixes = [f"take {library if route == 'LD_PRELOAD' else library.parent} out of {route}"]
    elif family in _CXX_VERSIONS:
        fixes = _runtime_fixes(library, family, in_host)
    else:
        fixes = [f"upgrade {library.name}, or build against this copy of it"]
    return Explanation(
        f"the {library.name} in the process is older than the one that the binary was built with",
        "\n".join(fixes),
        [*evidence, *(package.evidence if package else ())],
    )


def _runtime_fixes(library: Path, family: str, in_host: bool) -> list[str]:
    prefix = next((f for f in library.parents if (f / "conda-meta").is_dir()), None)
    if prefix is None:
        where = "the host's" if in_host else "that"
        return [
            f"upgrade {where} runtime, or put the compiler's own {library.name} in LD_PRELOAD",
            "or build with a compiler as old as it is, named in CC and CXX",
        ]
    package = _CONDA_PACKAGES.get(family, "libstdcxx")
    conda = f"conda install -p {shlex.quote(str(prefix))} -c conda-forge"
    compiler = next(prefix.glob("bin/*-conda-linux-gnu-g++"), None)
    return [
        f"upgrade the env's runtime: {conda} {package}",
        f"or use the env's compiler: CXX={compiler} CC={str(compiler).removesuffix('g++')}gcc"
        if compiler
        else f"or use the env's compiler, and name it in CC and CXX: {conda} gxx",
    ]


def _newest(versions: tuple[str, ...], family: str) -> str | None:
    numbered = [name for name in versions if re.fullmatch(rf"{re.escape(family)}_[\d.]+", name)]
    return max(numbered, key=lambda name: list(map(int, re.findall(r"\d+", name))), default=None)
