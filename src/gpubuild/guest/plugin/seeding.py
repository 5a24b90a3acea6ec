"""Gives pytest-randomly the run's seed, in place of a new one for each pytest command."""

import os

import pytest

from gpubuild.guest.protocol.seeds import SEED_VARIABLE


class Seeding:
    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        seed = os.environ.get(SEED_VARIABLE)
        if seed and getattr(config.option, "randomly_seed", None) == "default":
            config.option.randomly_seed = int(seed)
