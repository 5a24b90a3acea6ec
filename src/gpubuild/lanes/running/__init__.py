"""Starts pytest and scripts on the right GPUs, and watches them from outside."""
