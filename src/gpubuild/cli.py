"""The `gpubuild` command: the same sessions, for a repo with no noxfile."""

import argparse
import sys
from pathlib import Path

from gpubuild import console
from gpubuild.config import root_above
from gpubuild.workflow import SESSIONS, Invocation

_INTERRUPTED = 130


def main() -> int:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    names = _parser().parse_args(words[:split]).sessions
    here = Path.cwd()
    invocation = Invocation(root_above(here), here)
    status = 0
    try:
        for name in names:
            outcome = invocation.perform(SESSIONS[name], words[split + 1 :])
            if outcome.summary:
                console.say(name, outcome.summary)
            status = status or outcome.status
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gpubuild",
        usage="gpubuild SESSION... [-- arguments for pytest, or the command to run]",
        description="Build and test PyTorch extensions, with or without a GPU.",
        epilog="\n".join(f"  {name:<16}{work.__doc__}" for name, work in SESSIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "sessions", nargs="+", choices=SESSIONS, metavar="SESSION", help="see below"
    )
    return parser
