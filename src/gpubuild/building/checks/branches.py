"""Whether a line of a build file is used. Flags often stand in a branch for ROCm, Windows or
another version, and a finding about those would be a false alarm."""

import ast
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache

Guess = bool | None
"""None if only running the build would tell."""

_NOT_HERE = re.compile(
    r"(?i)(?<![a-z])(hip|rocm|win32|windows|darwin|nt|(no|skip|disable|without)_cuda)(?![a-z])"
)
# gpubuild opens the gates that ask for CUDA.
_HERE = re.compile(
    r"(?i)cuda\.is_available|(version\.cuda|CUDA_HOME)$|(force|with|use|has)_cuda\b|__name__"
)
_OFF = (None, False, "", "0", "FALSE", "False", "false", "OFF")


def is_reached(name: str, code: str, line: int, *, on_cuda: bool) -> Guess:
    """`code` is the file's whole text."""
    if not name.endswith(".py"):
        return None if code.split("\n")[line - 1][:1].isspace() else True
    tree = _parsed(code)
    if tree is None:
        return None
    return _all([_is_taken(node, line, on_cuda) for node in _around(tree, line)])


@lru_cache(maxsize=8)
def _parsed(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the file's own escapes.
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _around(tree: ast.AST, line: int) -> list[ast.AST]:
    nodes = [tree]
    for parent in nodes:  # It grows.
        nodes += (node for node in ast.iter_child_nodes(parent) if _holds(node, line))
    return nodes


def _holds(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", 0) <= line <= (getattr(node, "end_lineno", None) or 0)


def _is_taken(node: ast.AST, line: int, on_cuda: bool) -> Guess:
    if not isinstance(node, ast.If):
        return None if isinstance(node, ast.IfExp | ast.ExceptHandler | ast.Match) else True
    if _holds(node.test, line):
        return True
    test = _value(node.test) if on_cuda or "__name__" in ast.unparse(node.test) else None
    return test if any(_holds(statement, line) for statement in node.body) else _not(test)


def _value(test: ast.expr) -> Guess:
    """On Linux, with a CUDA torch."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _not(_value(operand))
        case ast.BoolOp(ast.And(), parts):
            return _all([_value(part) for part in parts])
        case ast.BoolOp(ast.Or(), parts):
            return _not(_all([_not(_value(part)) for part in parts]))
        case ast.Compare(left, [ast.NotEq() | ast.IsNot()], right):
            return _not(_value(ast.Compare(left, [ast.Eq()], right)))
        case ast.Compare(left, [ast.Eq() | ast.Is()], [ast.Constant(value)]) if value in _OFF:
            return _not(_value(left))
        case ast.Compare(_, [ast.Eq()], [ast.Constant(str())]):
            pass
        case ast.Compare():
            return None
    text = ast.unparse(test)
    return False if _NOT_HERE.search(text) else True if _HERE.search(text) else None


def _not(guess: Guess) -> Guess:
    return None if guess is None else not guess


def _all(guesses: Sequence[Guess]) -> Guess:
    return False if False in guesses else None if None in guesses else True
