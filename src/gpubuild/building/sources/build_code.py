"""What the project's own build files say, in the parts of them that may be used here."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gpubuild.building.sources.branches import nodes_reached
from gpubuild.building.sources.build_files import BuildFile
from gpubuild.building.sources.python_code import last_name, term_of


@dataclass(frozen=True)
class Mention:
    file: BuildFile
    line: int
    text: str
    """Of Python, one name or one string in quotes. Of any other file, the whole line."""
    is_sure: bool
    """Whether a build here is sure to come to it."""

    @property
    def row(self) -> tuple[str, str]:
        shown = self.file.lines[self.line - 1].strip()[:200]
        return "where", f"{self.file.name}:{self.line}: {shown}"


class BuildCode:
    def __init__(self, files: Iterable[BuildFile], *, on_cuda: bool) -> None:
        self.files = tuple(files)
        self._nodes = {
            file.name: list(nodes_reached(file.tree, on_cuda=on_cuda))
            for file in self.files
            if file.tree
        }

    def matching(self, pattern: str, *, for_sure: bool = False) -> list[Mention]:
        search = re.compile(pattern).search
        found = []
        for file in self.files:
            mentions = self._in_python(file, search) if file.tree else _in_text(file, search)
            found += sorted(mentions, key=lambda mention: mention.line)
        return [mention for mention in found if mention.is_sure or not for_sure]

    def uses_of(self, function: str) -> list[Mention]:
        """Where Python calls it, or may pick it to be called later."""
        return [
            Mention(file, used.lineno, function, is_sure and sure_use)
            for file in self.files
            for node, is_sure in self._nodes.get(file.name, ())
            for used, sure_use in _callees(node)
            if last_name(used) == function
        ]

    def _in_python(self, file: BuildFile, search: Callable[[str], object]) -> Iterator[Mention]:
        for node, is_sure in self._nodes[file.name]:
            if (term := term_of(node)) and search(term):
                assert isinstance(node, ast.expr | ast.keyword | ast.alias)
                span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                line = next((n for n in span if search(file.lines[n - 1])), node.lineno)
                yield Mention(file, line, term, is_sure)


def _in_text(file: BuildFile, search: Callable[[str], object]) -> Iterator[Mention]:
    """An indented line is taken to be in a branch. Of Python that does not parse, all is unsure."""
    for number, line in enumerate(file.lines, 1):
        if search(line):
            is_sure = not (file.name.endswith(".py") or line[:1].isspace())
            yield Mention(file, number, line, is_sure)


def _callees(node: ast.AST) -> list[tuple[ast.expr, bool]]:
    match node:
        case ast.Call(used) | ast.Assign(_, used):
            return [(used, True)]
        case ast.IfExp(_, first, second):
            return [(first, False), (second, False)]
    return []


def rows_of(mentions: Iterable[Mention]) -> list[tuple[str, str]]:
    return list(dict.fromkeys(mention.row for mention in mentions))
