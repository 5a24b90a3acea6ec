"""Checking that what was built loads, and suits the GPUs here."""
