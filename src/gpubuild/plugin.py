"""The name under which pytest loads gpubuild's plugin: `pytest -p gpubuild.plugin`."""

pytest_plugins = ["gpubuild.guest.plugin"]
