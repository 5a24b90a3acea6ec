"""Slurm and containers: running gpubuild somewhere else, and leaving nothing there."""
