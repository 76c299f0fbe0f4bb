"""The panels of the Policy screen. A module named after a policy gives `panel(run, policy, width)`."""

from importlib import import_module
from importlib.util import find_spec

from rich.console import Group, RenderableType

from ...engine.loop.fold import Fold
from ...engine.policies.registry import BUILT_IN
from .leaders import leaders


def panels(fold: Fold, width: int) -> RenderableType:
    """The search method's, then those of the other policies that have one. No policy made an imported run."""
    run, drawn = fold.view, {}
    for role, policy in fold.policies.items() if run.task.format != "imported" else ():
        module = f"{__name__}.{policy.name.replace('-', '_')}"
        if policy.name in BUILT_IN and find_spec(module):
            drawn[role] = import_module(module).panel(run, policy, width)
    first = drawn.pop("search") if "search" in drawn else leaders(run, width)
    return Group(first, *(part for other in drawn.values() for part in ("", other)))
