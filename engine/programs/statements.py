"""Python source as top-level statements, each with the global names that it binds and uses."""

import ast
import symtable
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from .regions import join_lines

Kind = Literal["import", "definition", "assignment", "docstring", "main", "other"]
_MOST_FUNCTIONS = 500


@dataclass(frozen=True, eq=False)
class Statement:
    kind: Kind
    line: int
    """The index of its first line of code."""
    lines: list[str]
    """Its text, with the comments and blank lines above it."""
    text: str
    """Its code without white space, for comparing."""
    binds: frozenset[str]
    uses: frozenset[str]


def is_python(language: str) -> bool:
    return language in ("python", "python3", "py")


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def margin_of(lines: list[str]) -> str:
    """The indentation of the first line of code."""
    return indentation(next(filter(is_code, lines), ""))


def parse(code: str) -> ast.Module | None:
    """The syntax tree, or None if this is not Python or is nested too deeply."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def top_level(lines: list[str]) -> list[Statement] | None:
    """Statements whose `lines` add up to the whole text; None if it does not parse."""
    statements = _top_level(tuple(lines))
    return None if statements is None else list(statements)


@lru_cache(maxsize=8)  # Fitting one reply looks at the same few texts several times.
def _top_level(frozen: tuple[str, ...]) -> list[Statement] | None:
    lines = list(frozen)
    tree = parse(join_lines(lines))
    if tree is None:
        return None
    nodes = {node.end_lineno or 0: node for node in reversed(tree.body)}  # one for "a; b"
    statements = []
    start = 0
    for end, node in sorted(nodes.items()):
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
        code = join_lines(lines[first:end])
        end = len(lines) if end == tree.body[-1].end_lineno else end
        text = "".join(code.split()).replace("'", '"')
        statements.append(Statement(_kind(node, text), first, lines[start:end], text, *global_names(code)))
        start = end
    return statements


def _kind(node: ast.stmt, text: str) -> Kind:
    match node:
        case ast.Import() | ast.ImportFrom():
            return "import"
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return "definition"
        case ast.Assign() | ast.AnnAssign():
            return "assignment"
        case ast.Expr(ast.Constant()):
            return "docstring"
    return "main" if text.startswith("if__name__") else "other"


def global_names(code: str) -> tuple[frozenset[str], frozenset[str]]:
    """The global names that the code binds, and those that it uses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(code, "program", "exec")
    except (SyntaxError, RecursionError, MemoryError):
        return frozenset(), frozenset()
    binds: set[str] = set()
    uses: set[str] = set()
    tables = [module]
    while tables:
        table = tables.pop()
        inner = table.get_children()
        # symtable goes through all of a scope's functions for each of its names, so a crowded one is passed over.
        symbols = table.get_symbols() if len(inner) <= _MOST_FUNCTIONS else []
        if table is module:
            binds.update(each.get_name() for each in symbols if each.is_assigned() or each.is_imported())
        uses.update(each.get_name() for each in symbols if each.is_global() and each.is_referenced())
        tables += inner
    return frozenset(binds), frozenset(uses)


def bound(statements: list[Statement]) -> set[str]:
    return {name for statement in statements if statement.kind != "main" for name in statement.binds}


def used(statements: list[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.uses}


def text_of(statements: list[Statement]) -> list[str]:
    return [line for statement in statements for line in statement.lines]
