"""Splice a candidate's version of the targets back into their Python file.

A candidate may add imports and helpers. It may also repeat the file's other code, but not change it.
"""

import ast
import builtins
import sys
from collections.abc import Sequence
from copy import copy
from textwrap import dedent

from ...programs.bundle import BundleError
from ...programs.regions import join_lines, split_lines
from .syntax import Definition, Import, Source, bound_names, definitions, used_names

_Change = tuple[range, list[str]]
"""Lines of the file, and those that take their place."""


def splice(file: Source, names: Sequence[str], candidate: list[str]) -> list[str]:
    """The file's lines with the candidate's targets in. Raises `BundleError`, worded for the model."""
    try:
        new = Source(split_lines(dedent(join_lines(candidate))) if _is_indented(candidate) else candidate)
    except SyntaxError as error:
        raise BundleError(f"SyntaxError on line {error.lineno}: {error.msg}\n{error.text or ''}".strip()) from None
    lines = list(file.lines)
    changes = sorted(_Splice(file, names, new).changes(), key=lambda change: (change[0].start, change[0].stop))
    for span, text in reversed(changes):
        lines[span.start : span.stop] = text
    return lines


class _Splice:
    def __init__(self, file: Source, names: Sequence[str], new: Source) -> None:
        self.file, self.names, self.new = file, names, new
        self.old_targets = {name: find_target(file, name) for name in names}
        self.targets = {name: self._new_version(name) for name in names}
        self.owners = {owner: find_target(file, owner) for name in names if (owner := name.rpartition(".")[0])}

    def changes(self) -> list[_Change]:
        scopes = {"": self.new.tree.body} | {owner: getattr(self.new.find(owner), "body", []) for owner in self.owners}
        added = {owner: self._additions(owner, body) for owner, body in scopes.items()}
        used = self._used([node for nodes in added.values() for node in nodes])
        changes = self._imports([node for node in added[""] if isinstance(node, Import)], used)
        for owner, nodes in added.items():
            needed = [node for node in nodes if not _is_unused(node, used) and (owner or not isinstance(node, Import))]
            changes += [self._beside_target(owner, node) for node in needed]
        return changes + [self._replacement(name) for name in self.names]

    def _new_version(self, name: str) -> Definition:
        """A method may come without its class."""
        bare = name.rpartition(".")[2]
        found = self.new.find(name) or (None if self.file.find(bare) else self.new.find(bare))
        if found is None:
            raise BundleError(f"The program must still define `{name}`.")
        return found

    def _replacement(self, name: str) -> _Change:
        old, new = self.old_targets[name], self.targets[name]
        lines = self.new.moved(new, self.file.indentation(old))
        has_block = not self.new.lines[new.body[0].lineno - 1][: new.body[0].col_offset].strip()
        if ast.get_docstring(old) and not ast.get_docstring(new) and has_block and old.body[0].lineno > old.lineno:
            at = self.new.span(new.body[0], comments=True).start - self.new.span(new).start
            lines[at:at] = self.file.text(old.body[0])
        return self.file.span(old), lines

    def _additions(self, owner: str, body: list[ast.stmt]) -> list[ast.stmt]:
        """The statements of one scope that the file lacks."""
        old_body = self.owners[owner].body if owner else self.file.tree.body
        known = {ast.dump(node) for node in old_body}
        taken = {name for node in old_body for name in bound_names(node)}
        if not owner:
            taken |= {node.id for node in ast.walk(self.file.tree) if isinstance(node, ast.Name)} & {*vars(builtins)}
        holders = {*self.targets.values(), *map(self.new.find, self.owners)}
        added = [
            node
            for node in body
            if holders.isdisjoint(definitions([node])) and ast.dump(node) not in known and not is_padding(node)
        ]
        for node in added:
            names = set() if isinstance(node, Import) else bound_names(node) | _modified_names(node)
            self._refuse({name for name in names if name in taken or name.endswith("__")}, owner)
        return list({node.lineno: node for node in added}.values())

    def _refuse(self, names: set[str], owner: str = "") -> None:
        if names:
            name = f"{owner}.{min(names)}".lstrip(".")
            raise BundleError(
                f"The program changes `{name}`, and only {', '.join(self.names)} may change. "
                "Give a new helper a new name."
            )

    def _used(self, added: list[ast.stmt]) -> set[str]:
        """The names that the targets lead to."""
        used = used_names(*self.targets.values())
        while more := used_names(*(node for node in added if not _is_unused(node, used))) - used:
            used |= more
        return used

    def _beside_target(self, owner: str, node: ast.stmt) -> _Change:
        """A helper goes above the target that follows it in the candidate, or else below the last."""
        names = [name for name in self.names if not owner or name.startswith(f"{owner}.")]
        following = [name for name in names if self.targets[name].lineno > node.lineno]
        name = (min if following else max)(following or names, key=lambda name: self.targets[name].lineno)
        target = self.old_targets[name]
        body = self.owners[owner].body if owner else self.file.tree.body
        key = target.name if owner else name.partition(".")[0]
        anchors = [each for each in body if key in {found.name for found in definitions([each])}]
        anchor = anchors[0 if following else -1]
        span = self.file.span(anchor, comments=True)
        lines = self.new.moved(
            node, (self.file.indentation(anchor)[0], self.file.indentation(target)[1]), comments=True
        )
        gap = [""] * (1 if owner else 2)
        if not following:
            return range(span.stop, span.stop), gap + lines
        is_tight = self.new.lines[self.new.span(node).stop].strip() and not isinstance(node, Definition)
        return range(span.start, span.start), lines + ([] if is_tight else gap)

    def _imports(self, nodes: list[Import], used: set[str]) -> list[_Change]:
        body = self.file.tree.body
        present = {_origin(node, alias) for node in body if isinstance(node, Import) for alias in node.names}
        anywhere = [node for node in ast.walk(self.file.tree) if isinstance(node, Import)]
        same = {_binding(node, alias) for node in anywhere for alias in node.names}
        taken = {name for node in body for name in bound_names(node)}
        wanted = []
        for node in map(copy, nodes):
            if node.names[0].name == "*":
                raise BundleError("Name what you import, without `*`.")
            node.names = [
                each for each in node.names if bound_names(each) & used and _origin(node, each) not in present
            ]
            self._refuse(
                {name for each in node.names if _binding(node, each) not in same for name in bound_names(each)} & taken
            )
            wanted += [node] * bool(node.names)
        return self._place_imports(sorted(wanted, key=_import_order))

    def _place_imports(self, nodes: list[Import]) -> list[_Change]:
        """In sorted order among the file's first imports, or else above its first statement."""
        body = self.file.tree.body[ast.get_docstring(self.file.tree) is not None :]
        leading: list[Import] = []
        for node in body:
            if not isinstance(node, Import):
                break
            leading.append(node)
        if nodes and not leading:
            is_header = self.file.span(body[0], comments=True).start == 0
            at = self.file.span(body[0], comments=not is_header).start
            return [(range(at, at), [*map(ast.unparse, nodes), "", *[""] * isinstance(body[0], Definition)])]
        changes = []
        for node in nodes:
            before = [each for each in leading if _import_order(each) < _import_order(node)]
            at = self.file.span(before[-1]).stop if before else self.file.span(leading[0]).start
            changes.append((range(at, at), [ast.unparse(node)]))
        return changes


def find_target(file: Source, name: str) -> Definition:
    if (found := file.find(name)) is None:
        raise BundleError(f"The recorded file does not define `{name}`.")
    return found


def _is_indented(lines: list[str]) -> bool:
    return all(line[0] in " \t" for line in lines if line.strip())


def is_padding(node: ast.stmt) -> bool:
    """A docstring, `...`, `pass`, or a demonstration under `if __name__ == "__main__"`."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return (
        is_constant or isinstance(node, ast.Pass) or (isinstance(node, ast.If) and "__name__" in used_names(node.test))
    )


def _is_unused(node: ast.stmt, used: set[str]) -> bool:
    return isinstance(node, Definition) and node.name not in used and not node.decorator_list


def _modified_names(node: ast.AST) -> set[str]:
    """The names whose attributes or items a statement assigns, as it runs on import."""
    if isinstance(node, Definition):
        return set()
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return {node.id} if isinstance(node, ast.Name) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _modified_names(child)}


def _module(node: Import) -> str:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""


def _origin(node: Import, alias: ast.alias) -> tuple[str, str, str | None]:
    return _module(node), alias.name, alias.asname


def _binding(node: Import, alias: ast.alias) -> tuple[str, str, str | None]:
    """`import os` and `import os.path` bind the same thing."""
    return _module(node), alias.name if alias.asname else alias.name.partition(".")[0], alias.asname


def _import_order(node: Import) -> tuple[int, bool, str]:
    name = _module(node) or node.names[0].name
    package = name.partition(".")[0]
    group = 0 if package == "__future__" else 1 if package in sys.stdlib_module_names else 2 if package else 3
    return group, isinstance(node, ast.ImportFrom), name.lower()
