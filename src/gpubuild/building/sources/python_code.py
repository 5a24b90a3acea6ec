"""What a Python file says, without running it."""

import ast
from collections.abc import Iterator


def dotted_name(node: ast.AST) -> str:
    """As in torch.version.cuda. It is empty for what is no name, and `f().a` gives `a`."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        parts.append(node.id)
    return ".".join(reversed(parts))


def last_name(node: ast.AST) -> str:
    return dotted_name(node).rpartition(".")[2]


def term_of(node: ast.AST) -> str:
    """A name, a string in quotes, or an argument such as `optional=True`. Otherwise it is empty."""
    match node:
        case ast.Constant(str(text)):
            return f'"{text}"'
        case ast.keyword(str(name), ast.Constant(bool(value))):
            return f"{name}={value}"
        case ast.keyword(str(name)) | ast.alias(name, str()):  # Its uses have another name.
            return name
    return dotted_name(node)


def is_docstring(node: ast.AST) -> bool:
    """Or another string that stands alone, and so is only a comment."""
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def walk(tree: ast.AST) -> Iterator[ast.AST]:
    """All nodes but docstrings."""
    nodes = [tree]
    while nodes:
        yield (node := nodes.pop())
        nodes += (child for child in ast.iter_child_nodes(node) if not is_docstring(child))


def terms_in(tree: ast.AST) -> list[str]:
    return list(filter(None, map(term_of, walk(tree))))


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """`from a import b` gives a and a.b, since b may be a module."""
    for node in walk(tree):
        match node:
            case ast.Import(names) | ast.ImportFrom(None, names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(parent), names):
                yield from (parent, *(f"{parent}.{alias.name}" for alias in names))


def uses(word: str, tree: ast.AST) -> bool:
    """Whether a name, a string or an import holds it."""
    return any(word in text for text in (*terms_in(tree), *imported_modules(tree)))


def strings_assigned_to(name: str, tree: ast.AST) -> list[str]:
    """Those written out in a value of the variable, be it one string or a list."""
    values = []
    for node in walk(tree):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
                if target == name and value:
                    values += value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
    return [v.value for v in values if isinstance(v, ast.Constant) and isinstance(v.value, str)]
