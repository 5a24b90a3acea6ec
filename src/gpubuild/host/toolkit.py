"""Choosing a CUDA toolkit that matches the host's torch."""

import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpubuild import cache, console, process
from gpubuild.errors import GpubuildError
from gpubuild.files import signature
from gpubuild.host.model import Host, Toolkit

_SYSTEM_TOOLKITS = (Path("/usr/local"), Path("/opt"))
_NVCC_SECONDS = 60
_FORMAT = 1


@dataclass(frozen=True)
class _Nvcc:
    root: Path
    version: str
    origin: str
    architectures: tuple[int, ...]

    def shares(self, version: str, parts: int) -> bool:
        return self.version.split(".")[:parts] == version.split(".")[:parts]


def find_toolkit(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> Toolkit:
    """The toolkit in CUDA_HOME, else the best match on the machine, else one from PyPI."""
    toolkit = installed_toolkit(host, cache_dir, environ)
    if toolkit is None:
        from gpubuild.host.toolkit_wheels import toolkit_from_wheels

        root = toolkit_from_wheels(host, cache_dir, environ)
        nvcc = _inspect(root / "bin" / "nvcc", "NVIDIA's wheels", cache_dir, environ)
        if nvcc is None:
            raise GpubuildError(
                f"the nvcc in {root} does not run",
                fix="install a CUDA toolkit and set CUDA_HOME to it",
            )
        toolkit = _complete(nvcc, host, cache_dir)
    return toolkit


def installed_toolkit(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> Toolkit | None:
    """Like `find_toolkit`, but downloads nothing."""
    wanted = host.torch.cuda or ""
    nvcc = _explicit(host, cache_dir, environ) or _best_match(host, cache_dir, environ)
    if nvcc is None:
        return None
    if not nvcc.shares(wanted, 2):
        console.warn(f"nvcc is CUDA {nvcc.version}, and the host's torch was built for {wanted}")
    return _complete(nvcc, host, cache_dir)


def _explicit(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> _Nvcc | None:
    variable = next((name for name in ("CUDA_HOME", "CUDA_PATH") if environ.get(name)), None)
    if variable is None:
        return None
    fix = f"point {variable} at a CUDA {host.torch.cuda} toolkit, or unset it to have one chosen"
    nvcc = _inspect(
        Path(environ[variable]).expanduser() / "bin" / "nvcc", variable, cache_dir, environ
    )
    if nvcc is None:
        raise GpubuildError(
            f"{variable} is {environ[variable]}, which holds no working bin/nvcc", fix=fix
        )
    if not nvcc.shares(host.torch.cuda or "", 1):
        raise GpubuildError(
            f"nvcc is CUDA {nvcc.version}, but the host's torch {host.torch.version} "
            f"was built for CUDA {host.torch.cuda}",
            details=[("nvcc", f"{nvcc.root}/bin/nvcc  (chosen by {variable})")],
            fix=fix,
        )
    return nvcc


def _best_match(host: Host, cache_dir: Path, environ: Mapping[str, str]) -> _Nvcc | None:
    same_major = None
    for file, origin in _candidates(host, environ):
        nvcc = _inspect(file, origin, cache_dir, environ)
        if nvcc and nvcc.shares(host.torch.cuda or "", 2):
            return nvcc
        if nvcc and nvcc.shares(host.torch.cuda or "", 1):
            same_major = same_major or nvcc
    return same_major


def _candidates(host: Host, environ: Mapping[str, str]) -> Iterator[tuple[Path, str]]:
    for folder in filter(None, environ["PATH"].split(os.pathsep)):
        yield Path(folder, "nvcc"), "PATH"
    for folder_in_host in (host.prefix, *_wheel_folders(host)):
        yield folder_in_host / "bin" / "nvcc", "the host"
    for parent in _SYSTEM_TOOLKITS:
        for toolkit in sorted(parent.glob("cuda*")):
            yield toolkit / "bin" / "nvcc", str(parent)


def _inspect(file: Path, origin: str, cache_dir: Path, environ: Mapping[str, str]) -> _Nvcc | None:
    if shutil.which(file) is None:
        return None
    banner = process.capture([file, "--version"], env=environ, timeout=_NVCC_SECONDS).stdout
    version = re.search(r"\bV(\d+\.\d+\.\d+)", banner) or re.search(r"release (\d+\.\d+)", banner)
    if version is None:
        return None
    saved = cache_dir / "probes" / f"nvcc-{cache.digest(file, signature(file), banner)}.json"
    facts = cache.load_state(saved, _FORMAT)
    if facts is None or facts["binary"] != signature(Path(facts["root"], "bin", "nvcc")):
        facts = _ask_nvcc(file.resolve(), environ)
        cache.save_state(saved, _FORMAT, facts)
    return _Nvcc(Path(facts["root"]), version[1], origin, tuple(facts["architectures"]))


def _ask_nvcc(nvcc: Path, environ: Mapping[str, str]) -> dict[str, Any]:
    def answer(*arguments: str) -> process.Finished:
        return process.capture([nvcc, *arguments], env=environ, timeout=_NVCC_SECONDS)

    # nvcc is often a wrapper script, and only nvcc knows where it really is.
    plan = answer("--dryrun", "-E", "-x", "cu", os.devnull).stderr
    here = re.search(r"^#\$ _HERE_=(.+)$", plan, re.MULTILINE)
    root = (Path(here[1]) if here else nvcc.parent).parent.resolve()
    numbers = re.findall(r"compute_(\d+)", answer("--list-gpu-arch").stdout)
    return {
        "root": str(root),
        "binary": signature(root / "bin" / "nvcc"),
        "architectures": sorted(map(int, numbers)),
    }


def _complete(nvcc: _Nvcc, host: Host, cache_dir: Path) -> Toolkit:
    """Add what a partial toolkit lacks (cusparse.h, libcublas) from the host's NVIDIA wheels."""
    targets = sorted(nvcc.root.glob(f"targets/{_target_name()}"))  # conda has only these.
    homes = [nvcc.root, *targets, *_wheel_folders(host)]
    includes = _existing([home / "include" for home in homes])
    libraries = _existing([home / name for home in homes for name in ("lib64", "lib")])
    if not any(
        (folder / "cuda_runtime.h").exists() for folder in (*includes, Path("/usr/include"))
    ):
        raise GpubuildError(
            f"the CUDA toolkit in {nvcc.root} (from {nvcc.origin}) has no cuda_runtime.h",
            fix="install its runtime headers (the cuda-cudart-dev package)",
        )
    return Toolkit(
        root=nvcc.root,
        version=nvcc.version,
        origin=nvcc.origin,
        architectures=nvcc.architectures,
        include_dirs=includes,
        library_dirs=(*libraries, _linker_names(libraries, cache_dir)),
    )


def _linker_names(library_dirs: tuple[Path, ...], cache_dir: Path) -> Path:
    """A folder of libcudart.so-style links: wheels hold only versioned names, which -l misses."""
    links: dict[str, Path] = {}
    for folder in library_dirs:
        for name in sorted(os.listdir(folder)):
            if name.startswith(("libcu", "libnv", "libnccl")) and ".so." in name:
                links.setdefault(name.partition(".so.")[0] + ".so", folder / name)

    def link(folder: Path) -> None:
        for name, library in links.items():
            (folder / name).symlink_to(library)

    return cache.cached_folder(cache_dir, "links", cache.digest(links), link)


def _wheel_folders(host: Host) -> list[Path]:
    sites = dict.fromkeys((host.torch.folder.parent, *host.site_dirs))
    return [folder for site in sites for folder in sorted(site.glob("nvidia/*"))]


def _target_name() -> str:
    return "sbsa-linux" if platform.machine() == "aarch64" else f"{platform.machine()}-linux"


def _existing(folders: list[Path]) -> tuple[Path, ...]:
    # Naming /usr/include again would break the #include_next in the C++ library's headers.
    real = dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir())
    return tuple(folder for folder in real if folder.parent != Path("/usr"))
