"""The settings: their model, and how they are read from pyproject.toml and from variables."""
