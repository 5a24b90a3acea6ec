"""What gpubuild needs of pytest-cov, which has no public interface for plugins."""

import pytest


def switch_off(early_config: pytest.Config) -> None:
    """As --no-cov would, which is an error where pytest-cov is not installed."""
    early_config.known_args_namespace.no_cov = True


def has_checked_its_limit(config: pytest.Config) -> bool | None:
    """None if --cov-fail-under is not in force."""
    plugin = config.pluginmanager.get_plugin("_cov")
    if not plugin or plugin.options.no_cov or not plugin.options.cov_fail_under:
        return None
    return plugin.cov_total is not None
