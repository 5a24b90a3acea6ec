"""A host made in the cache, for machines that have no torch."""

import platform
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from gpubuild import cache, console, process
from gpubuild.errors import GpubuildError
from gpubuild.host import installers


def shared_host(pip_arguments: str, cache_dir: Path, environ: Mapping[str, str]) -> Path:
    """The Python of the env in which `pip install <pip_arguments>` has been run."""
    try:
        arguments = shlex.split(pip_arguments)
    except ValueError as error:
        raise GpubuildError(
            f"cannot read the `torch` setting: {error}", fix="balance its quotes"
        ) from error

    def install(folder: Path) -> None:
        wanted = " ".join(word for word in arguments if "://" not in word and word[:1] != "-")
        console.say("host", f"no torch here: installing {wanted} once, into {folder}")
        installers.make_empty_env(Path(sys.executable), folder, cache_dir, environ)
        log = folder / "install.log"
        finished = process.logged(
            [*installers.PIP, "--python", folder / "bin" / "python", "install", *arguments],
            log,
            env=installers.pip_environ(environ),
            on_line=_show_download,
        )
        if not finished.ok:
            raise installers.pip_failure(
                f"cannot install {wanted}",
                finished,
                log,
                fix="correct the `torch` setting, or set `host` to a Python that has torch",
            )

    key = cache.digest(arguments, sys.base_prefix, sys.version, platform.machine())
    return cache.cached_folder(cache_dir, "hosts", key, install) / "bin" / "python"


def _show_download(line: str) -> None:
    if line.startswith("Downloading "):
        console.say("host", line)
