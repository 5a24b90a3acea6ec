"""The pytest plugin, loaded with `-p gpubuild.plugin`."""
