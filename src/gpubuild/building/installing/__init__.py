"""Giving the env the project's requirements, and then the built project."""
