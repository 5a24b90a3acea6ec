"""Keeps pytest from importing the files that belong to another process."""

import os
from pathlib import Path

import pytest

from gpubuild.guest.protocol.orders import Orders


class FileSelector:
    def __init__(self, orders: Orders, parser: pytest.Parser) -> None:
        self._only = Path(orders.only_file).resolve() if orders.only_file else None
        self._without = {Path(name).resolve() for name in orders.without_files}
        self._arguments = orders.arguments
        self._parser = parser

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        here = config.invocation_params.dir
        config.args = [_without_brackets(word, here) for word in self._narrowed(config.args, here)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if self._only is None and not self._without:
            return None
        path = collection_path.resolve()
        if self._only is not None and path != self._only and path not in self._only.parents:
            return True
        return True if path in self._without else None

    def _narrowed(self, args: list[str], here: Path) -> list[str]:
        """pytest never ignores a path that it was given."""
        paths = {word: (here / word.partition("::")[0]).resolve() for word in args}
        if self._only is None:
            return [word for word in args if paths[word] not in self._without]
        # A path in addopts or test.args says where the suite is, and rules out no other file.
        typed = self._parser.parse_known_args(self._arguments).file_or_dir
        if typed and not any(path in self._only.parents for path in paths.values()):
            # What is not a path may be a module, under --pyargs.
            return [word for word in args if paths[word] == self._only or not paths[word].exists()]
        start = os.path.relpath(self._only, here)
        while "[" in start:  # The rest of that folder is ignored.
            start = os.path.dirname(start)
        return [start or os.curdir]


def _without_brackets(word: str, here: Path) -> str:
    """pytest takes a `[` for the start of parameters, even in the name of the folder it runs in."""
    path, separator, rest = word.partition("::")
    if "[" in path and os.path.isabs(path):
        return os.path.relpath(path, here) + separator + rest
    return word
