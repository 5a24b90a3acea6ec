"""Repeats a lane under two settings, and compares how often it fails."""

from gpubuild.sessions.stress.session import run_stress

__all__ = ["run_stress"]
