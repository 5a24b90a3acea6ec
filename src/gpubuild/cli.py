"""The `gpubuild` command: the same sessions, for a repo with no noxfile."""

import argparse
import gc
import os
import sys
from pathlib import Path

from gpubuild import console, github
from gpubuild.command_line import CommandLine
from gpubuild.config import root_above
from gpubuild.errors import GpubuildError
from gpubuild.outcome import INTERRUPTED
from gpubuild.workflow import SESSIONS

_WITH_OWN_OPTIONS = ("doctor", "lock", "stress")


def main() -> int:
    words = sys.argv[1:]
    if words and words[0] in _COMMANDS:
        return _run_command(words[0], words[1:])
    leading, arguments = _split(words)
    names = _parser().parse_args(leading).sessions
    here = Path.cwd()
    command_line = CommandLine(root_above(here), here)
    status = 0
    try:
        for name in names:
            outcome = command_line.perform(name, arguments)
            status = status or outcome.status
    except KeyboardInterrupt:
        return INTERRUPTED
    gc.freeze()  # Spares the exit a collection of everything.
    return status


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """The sessions, and their arguments. Those that are not for pytest need no `--`."""
    if "--" in words:
        split = words.index("--")
        return words[:split], words[split + 1 :]
    if words[1:] and words[0] in _WITH_OWN_OPTIONS and words[1] not in SESSIONS:
        return words[:1], words[1:]
    return words, []


def _init(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Write a noxfile and a GitHub Actions workflow. Nothing is overwritten."""
    from gpubuild.ci.init import init

    parser.add_argument("--source", help="the URL or path that CI installs gpubuild from")
    parser.add_argument(
        "--torch", action="append", default=[], help="pip's arguments for one entry of the matrix"
    )
    options = parser.parse_args(words)
    init(root_above(Path.cwd()), options.source, options.torch)


def _cache_key(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Print a key under which CI can keep the build cache."""
    from gpubuild.ci.cache_key import cache_keys
    from gpubuild.ci.step_files import set_outputs

    parser.parse_args(words)
    keys = cache_keys(root_above(Path.cwd()), os.environ)
    if github.is_listening():
        set_outputs(keys)
    print(keys["cache-key"])


_COMMANDS = {"init": _init, "cache-key": _cache_key}


def _run_command(name: str, words: list[str]) -> int:
    command = _COMMANDS[name]
    try:
        command(argparse.ArgumentParser(f"gpubuild {name}", description=command.__doc__), words)
        return 0
    except GpubuildError as error:
        console.show_error(error)
    except OSError as error:
        console.show_error(GpubuildError(str(error), fix="check that path and its permissions"))
    return 1


def _parser() -> argparse.ArgumentParser:
    listed = [*SESSIONS.items(), *_COMMANDS.items()]
    parser = argparse.ArgumentParser(
        prog="gpubuild",
        usage="gpubuild SESSION... [-- arguments for pytest, or the command to run]\n"
        "       gpubuild init | cache-key [--help]",
        description="Build and test PyTorch extensions, with or without a GPU.",
        epilog="\n".join(f"  {name:<16}{work.__doc__}" for name, work in listed),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "sessions", nargs="+", choices=SESSIONS, metavar="SESSION", help="see below"
    )
    return parser
