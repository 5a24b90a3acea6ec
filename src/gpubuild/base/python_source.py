"""Parses a project's Python."""

import ast
import warnings
from pathlib import Path


def parse(code: str | bytes) -> ast.Module | None:
    """None if it is broken, or written for a newer Python than this one, as the host's may be."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the file's own escapes.
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def syntax_tree(file: Path) -> ast.Module | None:
    """For the path in a node id, which need not be a file's."""
    try:
        return parse(file.read_bytes())
    except (OSError, ValueError):
        return None
