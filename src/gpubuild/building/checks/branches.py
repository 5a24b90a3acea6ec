"""Whether a line of a build file is sure to be used. Flags often stand in a branch for ROCm,
Windows or another version, and a finding about those would be a false alarm."""

import ast
import re
import warnings

# gpubuild opens the gates that ask for CUDA.
_TAKEN = re.compile(r"(?i)(?!.*(version|hip|rocm|\bnot\b|is None|!=))(.*cuda|__name__)", re.DOTALL)


def is_always_reached(name: str, text: str, line: int) -> bool:
    if not name.endswith(".py"):
        return not text.split("\n")[line - 1][:1].isspace()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the file's own escapes.
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return all(_is_taken(node, line) for node in ast.walk(tree) if _holds(node, line))


def _holds(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", 0) <= line <= (getattr(node, "end_lineno", None) or 0)


def _is_taken(node: ast.AST, line: int) -> bool:
    if isinstance(node, ast.If):
        in_body = any(_holds(statement, line) for statement in node.body)
        return in_body and bool(_TAKEN.match(ast.unparse(node.test)))
    return not isinstance(node, ast.IfExp | ast.ExceptHandler | ast.Match)
