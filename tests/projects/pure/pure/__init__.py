"""A package with nothing to compile."""
