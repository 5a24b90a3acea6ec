"""The arguments of `lock`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.requirements.lock_inputs import is_direct
from gpubuild.machine.requirements.model import Wanted, parse_requirement

_USAGE = "lock -- [--upgrade] [--upgrade-package NAME[==VERSION]]... [--force]"


@dataclass(frozen=True)
class Options:
    upgrade: bool
    packages: list[Wanted]
    force: bool
    wants_help: bool

    def upgrades(self, name: str | None) -> bool:
        return self.upgrade or any(package.name == name for package in self.packages)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GpubuildError(f"lock: {message}", fix=f"use it as in `{_USAGE}`")


def parse_options(arguments: Sequence[str]) -> Options:
    parser = _parser()
    given = parser.parse_args(arguments)
    packages = [parse_requirement(text, "--upgrade-package") for text in given.upgrade_package]
    if any(map(is_direct, packages)):
        parser.error("a URL belongs in the .in file")
    return Options(given.upgrade, packages, given.force, given.help)


def help_text() -> str:
    return _parser().format_help()


def _parser() -> _Parser:
    parser = _Parser(usage=_USAGE, add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true", help="show this")
    parser.add_argument("-U", "--upgrade", action="store_true", help="move every pin")
    parser.add_argument(
        "-P", "--upgrade-package", action="append", default=[], metavar="NAME", help="move one"
    )
    parser.add_argument("--force", action="store_true", help="replace a .txt written by hand")
    return parser
