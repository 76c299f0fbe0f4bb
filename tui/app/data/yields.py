"""The share and the yield of each model and operator."""

from dataclasses import dataclass

from ....engine.state.state import INITIAL, State
from .scores import gained, operator_of


@dataclass
class Yield:
    kind: str
    """`model` or `operator`."""
    name: str
    made: int = 0
    judged: int = 0
    scored: int = 0
    challenges: int = 0
    """Judged children of a parent that has a score."""
    gains: int = 0
    """Those that are a real gain on it."""
    bests: int = 0
    cost: float = 0.0


def yields(run: State) -> list[Yield]:
    """Models, then operators, the busiest first."""
    rows: dict[tuple[str, str], Yield] = {}
    bests = set(run.improvements)
    for each in run.candidates:
        parent = None if each.parent is None else run.candidates[each.parent]
        judged = each.status != "pending"
        challenge = judged and parent is not None and parent.score is not None
        gain = parent is not None and challenge and gained(run, each, parent)
        for key in (
            () if each.operator == INITIAL else (("model", each.model or "unknown"), ("operator", operator_of(each)))
        ):
            row = rows.get(key) or rows.setdefault(key, Yield(*key))
            row.made += 1
            row.judged += judged
            row.scored += each.score is not None
            row.challenges += challenge
            row.gains += gain
            row.bests += each.id in bests
            row.cost += each.cost
    return sorted(rows.values(), key=lambda row: (row.kind, -row.made, row.name))
