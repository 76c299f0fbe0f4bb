"""A Python file as lines and a syntax tree."""

import ast
import warnings
from collections.abc import Iterator, Sequence

from ...programs.regions import join_lines
from .style import margin, reindent

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom


class Source:
    def __init__(self, lines: list[str]) -> None:
        """Raises `SyntaxError`."""
        self.lines = lines
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                self.tree = ast.parse(join_lines(lines))
            except (ValueError, RecursionError, MemoryError) as error:
                raise SyntaxError(str(error) or "the code is nested too deeply") from None

    def find(self, name: str) -> Definition | None:
        """The definition of `function`, `Class` or `Class.method`."""
        owner, _, last = name.rpartition(".")
        scope = self.find(owner) if owner else self.tree
        if not isinstance(scope, ast.Module | ast.ClassDef):
            return None
        return next(
            (each for each in reversed(list(definitions(scope.body))) if each.name == last and _is_main(each)), None
        )

    def names(self) -> list[str]:
        """Everything that `find` finds."""
        outer = list(definitions(self.tree.body))
        classes = [each for each in outer if isinstance(each, ast.ClassDef)]
        methods = [f"{owner.name}.{each.name}" for owner in classes for each in definitions(owner.body)]
        return list(dict.fromkeys([*(each.name for each in outer), *methods]))

    def span(self, node: ast.stmt, comments: bool = False) -> range:
        """The indexes of a statement's lines, with its decorators and, if asked, the comments just above."""
        start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
        while comments and start and self.lines[start - 1].lstrip().startswith("#"):
            start -= 1
        return range(start, node.end_lineno or node.lineno)

    def text(self, node: ast.stmt) -> list[str]:
        span = self.span(node)
        return self.lines[span.start : span.stop]

    def indentation(self, node: ast.stmt) -> tuple[str, str]:
        """A statement's margin, and what a block within it adds to that."""
        outer = margin(self.lines[node.lineno - 1])
        inner = [margin(self.lines[each.lineno - 1]) for each in getattr(node, "body", ())[:1]]
        return outer, (inner and inner[0].removeprefix(outer)) or "    "

    def moved(self, node: ast.stmt, to: tuple[str, str], comments: bool = False) -> list[str]:
        """A statement's lines under another indentation."""
        span = self.span(node, comments)
        literal = {index - span.start for index in literal_lines(node)}
        return reindent(self.lines[span.start : span.stop], self.indentation(node), to, literal)


def literal_lines(root: ast.AST) -> set[int]:
    """The indexes of lines that begin inside a string whose value matters, so not a docstring."""
    docstrings = {node.value for node in ast.walk(root) if isinstance(node, ast.Expr)}
    strings = [
        node for node in ast.walk(root) if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
    ]
    return {index for node in strings for index in range(node.lineno, node.end_lineno or 0)}


def definitions(body: Sequence[ast.AST]) -> Iterator[Definition]:
    """Those of one scope, also under its `if` and `try`."""
    for node in body:
        if isinstance(node, Definition):
            yield node
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from definitions(list(ast.iter_child_nodes(node)))


def bound_names(node: ast.AST) -> set[str]:
    """The names that a statement binds in the scope where it stands."""
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Load) else {node.id}
    if isinstance(node, ast.Lambda | ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in bound_names(child)}


def used_names(*nodes: ast.AST) -> set[str]:
    """Every variable and attribute that the code mentions."""
    found = [each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute)]
    return {each.id if isinstance(each, ast.Name) else each.attr for each in found}


def _is_main(node: Definition) -> bool:
    """False for an overload, and for a property's setter."""
    return not any(ast.unparse(each).endswith(("overload", ".setter", ".deleter")) for each in node.decorator_list)
