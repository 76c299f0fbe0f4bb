"""Simulated tasks with many cases, and a scripted model that also answers the agent's questions."""

import math
import re
from dataclasses import dataclass, field
from random import Random

from evolog.engine.tasks.contract import Outcome
from support.simulation import Simulation


def quality_of(code):
    return float(re.search(r"x = (\S+)", code)[1])


def related(quality, case):
    """Cases of five families, which differ in level and in how they reward quality, and a little noise."""
    family = case % 5
    return 10 * family + quality * (1 + family) / 3 + Random(f"{quality} {case}").gauss(0, 0.05)


def mostly_worse(count, seed=0, chance=0.12):
    """Qualities of which about that share are new bests."""
    rng, best, qualities = Random(seed), 0.0, []
    for _ in range(count):
        qualities.append(round(best + (rng.uniform(0.05, 0.5) if rng.random() < chance else -rng.uniform(0.1, 2)), 6))
        best = max(best, qualities[-1])
    return qualities


@dataclass
class Bench:
    """The model writes programs of the given qualities, in turn. Whatever is evaluated is counted here."""

    qualities: list
    cases: int = 40
    case_score: object = related
    total: object = lambda scores: math.fsum(scores) / len(scores)
    agent: object = None
    """Request -> the reply to a question of the allocator's."""
    task: dict = field(default_factory=dict)
    jitter: int = 0
    cases_run: list = field(default_factory=list)
    completed: list = field(default_factory=list)
    """The quality of each program, each time that its evaluation was brought to an end."""

    def __post_init__(self):
        self._coming = iter(self.qualities)
        task = {"cases": self.cases} | self.task
        self.world = Simulation(self.evaluate, self.respond, initial="x = 0.0\n", task=task, jitter=self.jitter)

    def run(self, db, **given):
        return self.world.run(db, **{"budget": len(self.qualities), "best-of-n.tries": 1, "noise_repeats": 0} | given)

    def respond(self, model, request):
        if "## Your strategy" in request.user:
            return self.agent(request)
        return f"A plan.\n```python\nx = {next(self._coming)}\n```\n"

    def evaluate(self, trial):
        quality = quality_of(trial.code)
        if not self.cases:
            self.completed.append(quality)
            return quality
        scores = list(trial.earlier.cases if trial.earlier else [None] * self.cases)
        for case in trial.cases or [case for case, score in enumerate(scores) if score is None]:
            assert scores[case] is None, "a case was asked for twice"
            scores[case] = float(self.case_score(quality, case))
            self.cases_run.append((quality, case))
        if None not in scores:
            assert trial.cases is None, "a partial evaluation ran every case"
            self.completed.append(quality)
        return Outcome("scored", self.total([score for score in scores if score is not None]), cases=tuple(scores))

    def new_bests(self):
        return [each for index, each in enumerate(self.qualities) if each > max([0, *self.qualities[:index]])]


def candidate_in(request):
    """The quality of the program that the agent is asked about."""
    return float(re.findall(r"x = (\S+)", request.user[request.user.index("## The candidate") :])[-1])


def scripted_agent(strategies, proposals=(), edits=()):
    """`strategies` maps a word of a strategy's text to a function from (quality, best score) to an answer."""
    proposals, edits = iter(proposals), iter(edits)

    def answer(request):
        if "## Write a better strategy" in request.user:
            return next(proposals, "")
        if "## Bring the experiences up to date" in request.user:
            return next(edits, "[]")
        strategy = request.user[: request.user.index("## Experiences")]
        decide = next(decide for word, decide in strategies.items() if word in strategy)
        return decide(candidate_in(request), float(re.search(r"best score so far: (\S+)", request.user)[1]))

    return answer
