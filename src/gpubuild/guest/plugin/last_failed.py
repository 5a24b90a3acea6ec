"""Makes `--lf` with no earlier failure mean every test, in all the processes of a run."""

from pathlib import Path

import pytest

from gpubuild.guest.plugin.internals import pytest_internals


class LastFailedKeeper:
    """Or a failure in one process would be all that the next selects."""

    def __init__(self, run_folder: Path) -> None:
        self._flag = run_folder / "nothing-had-failed"

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        if getattr(config.option, "lf", False) and self._flag.exists():
            config.option.lf = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        takes_all = getattr(config.option, "last_failed_no_failures", "") == "all"
        if takes_all and config.option.lf and not pytest_internals.remembers_failures(config):
            self._flag.touch()
