"""Where libraries are, and which of them the loader takes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gpubuild.base.source_tree import list_files
from gpubuild.building.binaries import Linkage
from gpubuild.building.diagnosis.model import FailedLoad
from gpubuild.building.planning.toolchain import Toolchain
from gpubuild.machine.env.overlay import Overlay


def host_folders(overlay: Overlay) -> list[Path]:
    """torch's own, and those of the NVIDIA wheels that came with it."""
    torch = overlay.host.torch.folder
    sites = dict.fromkeys((torch.parent, *overlay.host.site_dirs, overlay.site_dir))
    return [torch / "lib", *(f for site in sites for f in sorted(site.glob("nvidia/*/lib")))]


def known_folders(overlay: Overlay, toolchain: Toolchain) -> list[Path]:
    """Every folder in which the host, the toolkit or the user's variables keep libraries."""
    host, cuda, environ = overlay.host, toolchain.cuda, toolchain.environ
    # A venv on a conda Python gets its libraries from there.
    prefixes = (host.prefix, host.python.resolve().parents[1], overlay.folder)
    folders = [
        *host_folders(overlay),
        *(prefix / name for prefix in prefixes for name in ("lib", "lib64")),
        *(cuda.toolkit.library_dirs if cuda else ()),
        *folders_in(environ.get("LIBRARY_PATH", "")),
    ]
    return list(dict.fromkeys(folders))


def linker_folders(project: Path, log: Path) -> Iterator[Path]:
    """The -L folders in the last build's log."""
    with suppress(OSError):
        text = log.read_text(errors="replace")
        for quoted, plain in re.findall(r"""\s(?:["']-L(.+?)["']|-L(\S+))""", text):
            yield project / (quoted or plain)


def project_libraries(project: Path) -> list[Path]:
    """Listed again, as the project's own list is from before the build."""
    names = (name for name in list_files(project) if re.search(r"\.so(\.|$)", name))
    return [project / name for name in names]


def libraries_in(folders: Iterable[Path]) -> list[Path]:
    files = (file for folder in folders for file in sorted(folder.glob("lib*.so*")))
    return list({file.resolve(): file for file in files if file.is_file()}.values())


def folders_in(variable: str) -> list[Path]:
    return [Path(entry) for entry in variable.split(":") if entry]


def loader_path(environ: Mapping[str, str]) -> list[Path]:
    return folders_in(environ.get("LD_LIBRARY_PATH", ""))


def loaded_as(name: str, linkage: Linkage, failure: FailedLoad) -> Path | None:
    """The file that stood for a needed library, unless it came from the system's folders."""
    # One that is in the process already wins. Its own name may be longer, as in libz.so.1.3.
    mapped = (f for f in failure.mapped if f.name == name or f.name.startswith(f"{name}."))
    folders = [*linkage.rpath, *loader_path(failure.plan.run_environ), *linkage.runpath]
    found = (folder / name for folder in folders if (folder / name).exists())
    return next(mapped, None) or next(found, None)


def brought_by(file: Path, environ: Mapping[str, str], linkage: Linkage | None) -> str | None:
    """What made the loader look at this file."""
    preloaded = re.split(r"[: ]", environ.get("LD_PRELOAD", ""))
    if any(entry and Path(entry).resolve() == file.resolve() for entry in preloaded):
        return "LD_PRELOAD"
    for name, folders in (
        ("LD_LIBRARY_PATH", loader_path(environ)),
        ("the rpath", linkage.search_path if linkage else ()),
    ):
        if file.parent.resolve() in (folder.resolve() for folder in folders):
            return name
    return None
