"""Reads test.alone and test.scripts, which name what runs apart from the suite."""

import glob
import shlex
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings.model import Settings


def files_to_run_alone(settings: Settings) -> list[str]:
    files: list[Path] = []
    for entry in settings.alone:
        plain = settings.project / entry
        found = [plain] if plain.is_file() else _matching(settings.project, entry)
        if not found:
            raise GpubuildError(
                f"test.alone names {entry}, which matches no file in {settings.project}",
                fix="correct it: paths start from the project's folder",
            )
        files += found
    return list(dict.fromkeys(map(str, files)))


def script_commands(settings: Settings) -> dict[str, list[str]]:
    """By entry. A .py file is yet to be given its Python."""
    commands = {}
    for entry in settings.scripts:
        try:
            words = [entry] if (settings.project / entry).is_file() else shlex.split(entry)
        except ValueError as error:
            raise GpubuildError(
                f"cannot read {entry!r} in test.scripts: {error}", fix="balance its quotes"
            ) from error
        file = settings.project / words[0]
        if not file.is_file() and (words[0].endswith(".py") or "/" in words[0]):
            raise GpubuildError(
                f"test.scripts names {words[0]}, which is not in {settings.project}",
                fix="correct it: paths start from the project's folder",
            )
        commands[entry] = [str(file), *words[1:]] if file.is_file() else words
    return commands


def _matching(project: Path, pattern: str) -> list[Path]:
    names = glob.glob(pattern, root_dir=project, recursive=True)
    return sorted(project / name for name in names if (project / name).is_file())
