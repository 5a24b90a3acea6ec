"""Which parts of a build script run. Flags often stand in a branch for ROCm, Windows or another
version, and a finding about those would be a false alarm."""

import ast
import re
from collections.abc import Iterator, Sequence

from gpubuild.building.sources.python_code import dotted_name, is_docstring, terms_in

Guess = bool | None
"""None if only running the build would tell."""

# Words in the names and strings of a condition.
_NOT_HERE = re.compile(
    r"(?i)(?<![a-z])(hip|rocm|win32|windows|darwin|nt|(no|skip|disable|without)_cuda)(?![a-z])"
)
# gpubuild opens the gates that ask for CUDA.
_HERE = re.compile(r"(?i)cuda\.is_available|(force|with|use|has)_cuda\b|__name__")
_SET_HERE = ("version.cuda", "cuda_home")
_OFF = (None, False, "", "0", "FALSE", "False", "false", "OFF")


def nodes_reached(tree: ast.AST, *, on_cuda: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Each node that may run, with whether it is sure to."""
    waiting = [(tree, True)]
    while waiting:
        node, is_sure = waiting.pop()
        yield node, is_sure
        for child, guess in _children(node, on_cuda):
            if guess is not False and not is_docstring(child):
                waiting.append((child, is_sure and bool(guess)))


def _children(node: ast.AST, on_cuda: bool) -> list[tuple[ast.AST, Guess]]:
    if isinstance(node, ast.If):
        taken = _value(node.test) if on_cuda or "__name__" in terms_in(node.test) else None
        return [
            (node.test, True),
            *((statement, taken) for statement in node.body),
            *((statement, _not(taken)) for statement in node.orelse),
        ]
    guess = None if isinstance(node, ast.IfExp | ast.ExceptHandler | ast.Match) else True
    return [(child, guess) for child in ast.iter_child_nodes(node)]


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
    terms = terms_in(test)
    if any(map(_NOT_HERE.search, terms)):
        return False
    is_here = dotted_name(test).lower().endswith(_SET_HERE) or any(map(_HERE.search, terms))
    return is_here or None


def _not(guess: Guess) -> Guess:
    return None if guess is None else not guess


def _all(guesses: Sequence[Guess]) -> Guess:
    return False if False in guesses else None if None in guesses else True
