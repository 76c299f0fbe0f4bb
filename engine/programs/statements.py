"""Python source as top-level statements, each with the global names that it binds and uses.

Parsing a long program takes far longer than the rest of a candidate's turn. So statements are told apart by their
indentation and brackets, and one is parsed only when its text cannot answer a question about it.
"""

import ast
import re
import symtable
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

Kind = Literal["import", "definition", "assignment", "docstring", "main", "other"]
MAX_FUNCTIONS = 500

_STRING_OR_COMMENT = re.compile(
    r'''#[^\n]*+|"""(?:[^"\\]++|\\.|"(?!""))*+(?:""")?|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?|'(?:[^'\\\n]++|\\.)*+'?""",
    re.DOTALL,
)
_NEW_STATEMENT = re.compile(r"(?<!\\)\n(?=[^\s)\]}])(?!(?:else|elif|except|finally)\b)")
_START = re.compile(
    r"(?:async\s++)?(?:def|class)\s++(?P<definition>\w+)"
    r"|(?P<import>import|from)\b|(?P<main>if\s*+__name__)|(?P<docstring>[a-zA-Z]{0,2}\"\s*+\Z)"
    r"|(?!(?:if|for|while|with|try|match|assert|del|raise|lambda)\b)"
    r"(?P<assignment>[\w.,*\s]++|\(.*?\)\s*+|\w[\w.]*+\[.*?\]\s*+)(?:=(?!=)|:)"
)
_WORD = re.compile(r"[^\W\d]\w*+")


@dataclass(eq=False)
class Statement:
    kind: Kind
    line: int
    """The index of its first line of code."""
    lines: list[str]
    """Its text, with the comments and blank lines above it."""
    code: str
    name: str | None
    """The one name that it binds, if that is plain to see."""

    @cached_property
    def text(self) -> str:
        """Its code without white space, for comparing."""
        return "".join(self.code.split()).replace("'", '"')

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.code))

    @cached_property
    def binds(self) -> frozenset[str]:
        return frozenset({self.name}) if self.name else self._names[0]

    @property
    def uses(self) -> frozenset[str]:
        return self._names[1]

    @cached_property
    def _names(self) -> tuple[frozenset[str], frozenset[str]]:
        return global_names(self.code)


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
    """Statements whose `lines` add up to the whole text. None if it starts indented, or leaves a bracket open."""
    return None if margin_of(lines) else _top_level(tuple(lines))


@lru_cache(maxsize=8)  # Fitting one reply looks at the same few texts several times.
def _top_level(frozen: tuple[str, ...]) -> list[Statement] | None:
    lines, statements = list(frozen), []
    pending: list[str] = []
    start = at = depth = 0
    for piece in _NEW_STATEMENT.split("\n" + _STRING_OR_COMMENT.sub(_blanked, "\n".join(lines))):
        if at == 0:  # the comments and blank lines at the top
            at = piece.count("\n") + 1
            continue
        pending.append(piece)
        depth += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
        if depth > 0 or (pending[0][0] == "@" and not piece.startswith(("def", "class", "async"))):
            continue
        if depth < 0:
            return None
        bare, pending = "\n".join(pending), []
        first, at = at - 1, at + bare.count("\n") + 1
        last = end = first + bare.rstrip().count("\n") + 1
        for number in range(last, at - 1):  # indented comments below it are its own
            if lines[number].strip():
                if not lines[number][0].isspace():
                    break
                end = number + 1
        end = len(lines) if at > len(lines) else end
        kind, name = _classified(bare)
        statements.append(Statement(kind, first, lines[start:end], "\n".join(lines[first:last]), name))
        start = end
    return None if pending else statements


def _blanked(found: re.Match[str]) -> str:
    """Nothing for a comment, and for a string one quote with as many lines as it had."""
    text = found[0]
    return "" if text[0] == "#" else '"' if "\n" not in text else "\\\n" * text.count("\n") + '"'


def _classified(bare: str) -> tuple[Kind, str | None]:
    if bare[0] == "@":
        named = re.search(r"^(?:async\s++)?(?:def|class)\s++(\w+)", bare, re.MULTILINE)
        return "definition", named[1] if named else None
    found = _START.match(bare.replace("\\\n", ""))
    match found and found.lastgroup:
        case "definition" if found:
            return "definition", found["definition"]
        case "assignment" if found:
            target, rest = found["assignment"].strip(), found.string[found.end() :]
            return "assignment", target if target.isidentifier() and "=" not in rest else None
        case "import" | "main" | "docstring" as kind:
            return kind, None
    return "other", None


def global_names(code: str) -> tuple[frozenset[str], frozenset[str]]:
    """The global names that the code binds, and those that it uses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(code, "program", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return frozenset(), frozenset()
    binds: set[str] = set()
    uses: set[str] = set()
    tables = [module]
    while tables:
        table = tables.pop()
        inner = table.get_children()
        # symtable goes through all of a scope's functions for each of its names, so a crowded one is passed over.
        symbols = table.get_symbols() if len(inner) <= MAX_FUNCTIONS else []
        if table is module:
            binds.update(each.get_name() for each in symbols if each.is_assigned() or each.is_imported())
        uses.update(each.get_name() for each in symbols if each.is_global() and each.is_referenced())
        tables += inner
    return frozenset(binds), frozenset(uses)


def bound(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements if statement.kind != "main" for name in statement.binds}


def used(statements: Iterable[Statement], names: Iterable[str]) -> set[str]:
    """Those of the names that the statements use."""
    wanted = set(names)
    unseen = set(wanted)
    for statement in statements:
        if not unseen:
            break
        mentioned = len(unseen) > 10 or any(name in statement.code for name in unseen)
        if mentioned and not unseen.isdisjoint(statement.words):
            unseen -= statement.uses
    return wanted - unseen


def text_of(statements: list[Statement]) -> list[str]:
    return [line for statement in statements for line in statement.lines]
