"""Keeps pytest from importing the files that belong to another process."""

from pathlib import Path

import pytest

from gpubuild.running.orders import Orders


class FileSelector:
    def __init__(self, orders: Orders) -> None:
        self._only = Path(orders.only_file).resolve() if orders.only_file else None
        self._without = {Path(name).resolve() for name in orders.without_files}

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """pytest never ignores a path that it was given, so those are narrowed here."""
        config = session.config
        here = config.invocation_params.dir
        paths = {word: (here / word.partition("::")[0]).resolve() for word in config.args}
        if self._only is None:
            config.args = [word for word in config.args if paths[word] not in self._without]
        elif not config.option.file_or_dir or any(p in self._only.parents for p in paths.values()):
            config.args = [str(self._only)]
        else:  # What is not a path may be a module, under --pyargs.
            config.args = [
                w for w in config.args if paths[w] == self._only or not paths[w].exists()
            ]

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        path = collection_path.resolve()
        if self._only is not None and path != self._only and path not in self._only.parents:
            return True
        return True if path in self._without else None
