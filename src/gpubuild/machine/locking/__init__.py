"""Compiling .in files to hashed locks, with pip-tools."""
