"""Which Python modules a task needs, so that no candidate is blamed for one that a worker lacks."""

import ast
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from ...eventlog import events as ev
from ..programs.bundle import split
from ..programs.statements import parse
from ..tasks.contract import Outcome

SURVEY = """import importlib.util, pkgutil
def survey(wanted):
    listed = {module.name for module in pkgutil.iter_modules()}
    return sorted(listed | {name for name in wanted if importlib.util.find_spec(name)})
"""
"""It runs in the worker's sandbox, where it sees what a candidate would."""

_STOOD_IN_FOR = {"openevolve", "skydiscover", "shinka"}
_NO_MODULE = re.compile(r"No module named '(\w+)'")


def needed(task: ev.Task, read: Callable[[ev.TextId], bytes]) -> list[str]:
    """What the initial program and the checker import unconditionally, from outside the task."""
    files = {name: read(task.files[name]) for name in task.spec.get("code", ()) if name in task.files}
    texts = {name: content.decode(errors="replace") for name, content in files.items()}
    if task.initial:
        texts |= split(task, read(task.initial).decode(errors="replace"))
    names = (*task.files, *task.data, *texts, task.program)
    own = {part.partition(".")[0] for name in names for part in PurePosixPath(name).parts}
    imported = {module for name, text in texts.items() if name.endswith(".py") for module in _imports(text)}
    return sorted(imported - own - _STOOD_IN_FOR)


def missed(outcome: Outcome) -> str | None:
    """The module for want of which an evaluation failed."""
    found = _NO_MODULE.search(outcome.fault)
    return found[1] if found else None


def _imports(code: str) -> set[str]:
    """Those that come before the code can have changed `sys.path` or `sys.modules`."""
    tree = parse(code)
    found: set[str] = set()
    for statement in tree.body if tree else ():
        if isinstance(statement, ast.Import):
            found |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            found |= {statement.module} if statement.module and not statement.level else set()
        elif any(isinstance(node, ast.Attribute) and node.attr in ("path", "modules") for node in ast.walk(statement)):
            break
    return {name.partition(".")[0] for name in found}
