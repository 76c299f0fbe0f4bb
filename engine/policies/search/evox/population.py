"""What a strategy sees of a run: a bounded sample of it, as plain data in which more is always better."""

from collections import Counter
from itertools import islice
from random import Random
from typing import Any

import msgspec

from ....state.state import Candidate, State
from ..adaevolve.distance import distances
from ..method import is_gain

BEST, LATEST, OTHERS = 25, 15, 10
TRACE = 20
MAX_METRICS = 6


class Step(msgspec.Struct, frozen=True):
    id: int
    parent: int | None
    context: list[int]
    variation: str
    outcome: str
    """`new best`, `better`, `no better` or `failed`. The middle two compare it with its parent."""


class Population(msgspec.Struct):
    latest: list[int] = []
    others: list[int] = []
    """A uniform sample of all scored candidates."""
    scored: int = 0
    trace: list[Step] = []
    better_children: dict[int, int] = {}
    since_best: int = 0

    def add(self, run: State, candidate: Candidate, context: list[int], is_new_best: bool) -> None:
        parent, outcome = candidate.parent, "failed" if candidate.score is None else "no better"
        if parent is not None and is_gain(run, candidate, run.candidates[parent].score):
            self.better_children[parent] = self.better_children.get(parent, 0) + 1
            outcome = "better"
        variation = str(candidate.tags.get("variation", "free"))
        self.trace.append(Step(candidate.id, parent, context, variation, "new best" if is_new_best else outcome))
        del self.trace[:-TRACE]
        self.since_best = 0 if is_new_best else self.since_best + 1
        if candidate.score is not None:
            self.latest = [*self.latest, candidate.id][-LATEST:]
            self.scored += 1
            if len(self.others) < OTHERS:
                self.others.append(candidate.id)
            elif (place := Random(f"{run.settings.seed} {candidate.id}").randrange(self.scored)) < OTHERS:
                self.others[place] = candidate.id

    def ids(self, run: State) -> list[int]:
        """Best first."""
        return sorted({*run.ranking[-BEST:], *self.latest, *self.others}, key=run.rank, reverse=True)

    def case(self, run: State, count: int) -> dict[str, Any]:
        """The harness's order for `count` picks from the run as it stands."""
        ids = self.ids(run)
        members = [
            {
                "id": each.id,
                "score": run.rank(each.id)[0],
                "parent": each.parent,
                "generation": each.depth,
                "uses": len(run.children.get(each.id, ())),
                "better_children": self.better_children.get(each.id, 0),
                "distance": round(apart, 3),
                "metrics": dict(islice(each.metrics.items(), MAX_METRICS)),
            }
            for each, apart in zip((run.candidates[each] for each in ids), distances(run, ids[0], ids), strict=True)
        ]
        recent = msgspec.to_builtins(self.trace)
        history = {"candidates": len(run.candidates), "since_best": self.since_best, "recent": recent}
        return {"population": members, "history": history, "count": count}

    def describe(self, run: State) -> str:
        last = len(run.ranking) - 1
        quartiles = (run.rank(run.ranking[last * part // 4])[0] for part in range(5))
        parents = [step.parent for step in self.trace if step.parent is not None]
        context = [each for step in self.trace for each in step.context]
        outcomes = Counter(step.outcome for step in self.trace)
        steps = (f"{step.parent} -> {step.id} ({step.variation}, {step.outcome})" for step in self.trace[-10:])
        facts = (
            f"{last + 1} of {len(run.candidates)} candidates have a score; the last {self.since_best} set no new best.",
            "Lowest score, quartiles and highest: " + ", ".join(f"{each:.6g}" for each in quartiles),
            "Top scores by id: " + ", ".join(f"{each.id}: {run.rank(each.id)[0]:.8g}" for each in run.top(5)),
            "Recent outcomes: " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()),
            f"Of recent picks, {_reuse(parents):.0%} of parents and {_reuse(context):.0%} of context were repeats.",
            "Latest parents and children: " + "; ".join(steps),
        )
        return "".join(f"- {fact}\n" for fact in facts)


def _reuse(ids: list[int]) -> float:
    return 1 - len(set(ids)) / len(ids) if ids else 0.0
