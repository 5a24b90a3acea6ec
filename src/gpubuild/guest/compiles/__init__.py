"""Compile commands and their records, which the backend's hooks share with the launcher."""
