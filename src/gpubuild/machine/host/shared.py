"""A host made in the cache: for a machine that has no torch, or for an entry of the matrix."""

import os
import platform
import re
import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gpubuild.base import cache, console
from gpubuild.base.errors import GpubuildError
from gpubuild.base.redaction import without_secrets
from gpubuild.machine import process
from gpubuild.machine.host import installers
from gpubuild.machine.host.matrix import EXACT_TORCH

LOG = "install.log"
_BEFORE_A_PATH = ("-f", "--find-links", "-r", "--requirement", "-c", "--constraint")
_PLAIN_REQUIREMENT = re.compile(r"\w[\w.\[\],<>=!~*+ -]*")
_DAY = 24 * 60 * 60


class NotInstalledYet(GpubuildError):
    """The host was not to be made, and is not there."""


def shared_host(
    pip_arguments: str,
    cache_dir: Path,
    environ: Mapping[str, str],
    setting: str = "torch",
    may_install: bool = True,
    check: Callable[[Path], None] = lambda _: None,
) -> Path:
    """The Python of the env in which `pip install <pip_arguments>` has been run.

    A new env is kept only if `check`, which is given its folder, does not raise.
    """
    fix = f"correct the `{setting}` setting"
    try:
        arguments = shlex.split(pip_arguments)
    except ValueError as error:
        raise GpubuildError(
            f"cannot read the `{setting}` setting: {error}", fix="balance its quotes"
        ) from error
    wanted = " ".join(filter(_PLAIN_REQUIREMENT.fullmatch, arguments)) or "torch"

    def install(folder: Path) -> None:
        why = "no torch here: " if setting == "torch" else ""
        console.say("host", f"{why}installing {wanted} once, into {folder}")
        installers.make_empty_env(Path(sys.executable), folder, environ)
        finished = _pip_install(arguments, folder, environ)
        if not finished.ok:
            other = ", or set `host` to a Python that has torch" if setting == "torch" else ""
            raise installers.pip_failure(
                f"cannot install {wanted}", finished, folder / LOG, fix + other
            )
        if not any(folder.glob("lib/*/site-packages/*torch*")):
            raise GpubuildError(f"installing {wanted} gave no torch", fix=f"{fix}: add `torch`")
        check(folder)

    parts = [arguments, sys.base_prefix, sys.version, platform.machine()]
    key = cache.digest(*parts, *_local_sources(arguments))
    if not (may_install or cache.is_cached(cache_dir, "hosts", key)):
        raise NotInstalledYet(
            f"the host, with {wanted}, is not installed yet",
            fix="run `build`, which installs it once, into the cache",
        )
    folder = cache.cached_folder(cache_dir, "hosts", key, install)
    _mention_age(folder, arguments, wanted)
    return folder / "bin" / "python"


def _pip_install(
    arguments: Sequence[str], folder: Path, environ: Mapping[str, str]
) -> process.Finished:
    env = installers.pip_environ(environ)
    env.pop("PYTHONPATH", None)  # pip would count what is there as installed, for good.
    command: process.Command = ["--python", folder / "bin" / "python", "install", *arguments]
    return installers.run_pip(command, folder / LOG, env, _show_download)


def _local_sources(arguments: Sequence[str]) -> list[object]:
    """The same words name other files in another project, and a wheel may be built again."""
    sources: list[object] = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        option, _, value = word.partition("=") if word.startswith("--") else (before, "", word)
        is_path = option in _BEFORE_A_PATH or value.endswith(".whl")
        if is_path and os.path.isfile(value):
            status = os.stat(value)
            sources.append([os.path.abspath(value), status.st_size, status.st_mtime_ns])
        elif is_path and os.path.isdir(value) and not os.path.isabs(value):
            sources.append(os.path.abspath(value))
    return sources


def _mention_age(folder: Path, arguments: Sequence[str], wanted: str) -> None:
    """A nightly that has stopped moving must not pass for today's."""
    is_pinned = any(re.search(EXACT_TORCH, word) for word in arguments)
    if not is_pinned and (folder / LOG).exists():
        days = int((time.time() - (folder / LOG).stat().st_mtime) / _DAY)
        if days > 0:
            age = f"{days} day{'s' * (days > 1)}"
            console.say("host", f"{wanted} was installed {age} ago; for a newer, delete {folder}")


def _show_download(line: str) -> None:
    if line.startswith("Downloading "):
        console.say("host", without_secrets(line))
