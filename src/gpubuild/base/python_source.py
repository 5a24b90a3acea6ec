"""Parses a project's Python files."""

import ast
import warnings
from pathlib import Path


def syntax_tree(file: Path) -> ast.Module | None:
    """None if it is not a file that this Python could run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Whoever imports the file is told of them.
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
