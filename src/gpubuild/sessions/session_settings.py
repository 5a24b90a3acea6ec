"""What a session's name changes in the settings."""

from dataclasses import replace

from gpubuild.base.settings.model import Settings


def settings_for(session: str, settings: Settings) -> Settings:
    return replace(settings, gpu="mock") if session == "test_mock" else settings
