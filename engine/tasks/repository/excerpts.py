"""Cut the targets out of a Python file.

An excerpt is valid Python: the imports that the targets use, then the targets, a method under its class's header.
"""

import ast
from collections.abc import Sequence

from .splicing import find_target, is_padding
from .syntax import Import, Source, bound_names, definitions, used_names

_Part = tuple[str, ast.stmt]
"""A statement, and the class that it is a member of, if any."""


def excerpt(file: Source, names: Sequence[str], helpers: Sequence[_Part] = ()) -> list[str]:
    targets: list[_Part] = [(name.rpartition(".")[0], find_target(file, name)) for name in names]
    parts = sorted([*targets, *helpers], key=lambda part: part[1].lineno)
    bases = {owner: getattr(file.find(owner), "bases", []) for owner, _ in parts if owner}
    used = used_names(*(node for _, node in parts), *(base for each in bases.values() for base in each))
    imports = [node for node in file.tree.body if isinstance(node, Import) and bound_names(node) & used]
    lines = [line for node in imports for line in file.text(node)]
    for owner, node in parts:
        unit = file.indentation(find_target(file, owner) if owner else node)[1]
        text = file.moved(node, (unit * bool(owner), unit), comments=(owner, node) in helpers)
        if owner in bases:
            inherits = ", ".join(map(ast.unparse, bases.pop(owner)))
            lines += ["", "", f"class {owner}({inherits}):" if inherits else f"class {owner}:", *text]
        else:
            lines += ["", *text] if owner else ["", "", *text]
    return lines if imports else lines[2:]


def excerpt_of_edit(original: Source, names: Sequence[str], edited: Source) -> tuple[list[str], list[str]]:
    """The targets of an edited file with their new helpers, and the names of what else was changed."""
    owners = ["", *dict.fromkeys(name.rpartition(".")[0] for name in names if "." in name)]
    holders = {edited.find(name) for name in (*names, *owners)}
    helpers, dropped = list[_Part](), list[str]()
    for owner in owners:
        old, new = (find_target(each, owner).body if owner else each.tree.body for each in (original, edited))
        known, taken = set(map(ast.dump, old)), {name for node in old for name in bound_names(node)}
        for node in new:
            is_same = ast.dump(node) in known or isinstance(node, Import) or is_padding(node)
            if not is_same and holders.isdisjoint(definitions([node])):
                dropped += (changed := sorted(bound_names(node) & taken))
                helpers += [] if changed else [(owner, node)]
    return excerpt(edited, names, helpers), dropped
