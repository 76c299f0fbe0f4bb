"""Scripted landscapes on which search methods can be ranked, and a scripted model that reads its whole prompt.

A program is a list of numbers between -5 and 5. The model nudges its parent, by more or less as a cue tells it to,
borrows from the other programs in its prompt, drafts at random, and writes bugs that it can often mend.
As a guide it offers tactics and selection strategies. Each seed draws another instance of the landscape.
"""

import json
import math
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from random import Random

from evolog.engine.tasks.contract import Outcome
from support.landscapes import PROSE, call_here, wants_program
from support.simulation import Simulation

_PROGRAM = re.compile(r"^x = (\[.*\])( # bug)?$", re.M)
_BOLD = re.compile("be ambitious|Take another approach|Diverge:|Apply this tactic")
_GENTLE = re.compile("Keep it simple|Keep the current program|Refine:")
STRATEGY = """```python
def select(population, history, rng):
    ranked = sorted(population, key=lambda each: -each["score"])
    others = [each["id"] for each in rng.sample(ranked, min(3, len(ranked)))]
    return {{"parent": rng.choice(ranked[:{top}])["id"], "context": others, "variation": rng.choice({variations})}}
```"""


@dataclass(frozen=True)
class Writer:
    step: float = 0.5
    touched: int = 2
    """Numbers changed at once."""
    bugs: float = 0.1
    borrows: float = 0.25
    spread: float = 3.0
    """How far from the origin its drafts lie."""

    def write(self, prompt, rng, size):
        shown = [(json.loads(values), bool(bug)) for values, bug in _PROGRAM.findall(prompt)]
        if "## Current program" not in prompt:
            return [rng.uniform(-self.spread, self.spread) for _ in range(size)], rng.random() < 2 * self.bugs
        (x, broken), *others = shown
        if broken:
            return x, rng.random() < 0.3
        if "## Second program" in prompt:
            x = [rng.choice(pair) for pair in zip(x, others[0][0], strict=True)]
        elif others and rng.random() < self.borrows:
            x = [rng.choice(pair) for pair in zip(x, rng.choice(others)[0], strict=True)]
        step = (
            self.step
            * math.exp(rng.gauss(0, 0.7))
            * (2.5 if _BOLD.search(prompt) else 0.6 if _GENTLE.search(prompt) else 1)
        )
        for index in rng.sample(range(size), min(size, self.touched)):
            x[index] += rng.gauss(0, step)
        return x, rng.random() < self.bugs


@dataclass(frozen=True)
class Terrain:
    loss: object
    """(x, the instance's optimum, the instance's seed) -> a number to minimize."""
    size: int
    writers: dict = field(default_factory=lambda: {"scripted": Writer()})
    start: float = 3.0
    """How far from the origin the initial program lies."""

    def world(self, instance, luck):
        rng, place = Random(f"model {luck}"), Random(f"instance {instance}")
        optimum = [place.uniform(-3, 3) for _ in range(self.size)]

        def score(trial):
            values, bug = _PROGRAM.search(trial.code).groups()
            if bug:
                return Outcome("crashed", feedback="A name is not defined.")
            return self.loss(json.loads(values), optimum, instance)

        def respond(model, request):
            if wants_program(request):
                return f"A plan.\n```python\n{_program(*self.writers[model].write(request.user, rng, self.size))}```\n"
            if "select(population" in request.user:
                variations = rng.choice((["free"], ["free", "refine", "diverge"], ["free", "diverge"]))
                return STRATEGY.format(top=rng.choice((1, 2, 3, 5)), variations=variations)
            ideas = [{"idea": f"Be bold, in way {rng.random()}."} for _ in range(3)]
            return json.dumps(ideas) if '"idea"' in request.user else PROSE

        initial = _program([place.uniform(-self.start, self.start) for _ in range(self.size)], False)
        return Simulation(score, respond, call_here, initial=initial, task={"direction": "minimize"})


def _program(x, bug):
    return f"x = {[round(max(-5.0, min(5.0, each)), 4) for each in x]}{' # bug' * bug}\n"


def _offsets(x, optimum):
    return [a - b for a, b in zip(x, optimum, strict=True)]


def bowl(x, optimum, instance):
    return sum(d * d for d in _offsets(x, optimum))


def ripples(x, optimum, instance):
    return sum(d * d + 10 - 10 * math.cos(2 * math.pi * d) for d in _offsets(x, optimum))


def funnels(x, optimum, instance):
    return min(math.dist(x, optimum), 1.5 + 0.7 * math.dist(x, [-each for each in optimum]))


def stairs(x, optimum, instance):
    return sum(math.floor(abs(d)) for d in _offsets(x, optimum))


def valley(x, optimum, instance):
    d = [each / 2 + 1 for each in _offsets(x, optimum)]
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in pairwise(d))


def crater(x, optimum, instance):
    d = _offsets(x, optimum)
    waves = sum(math.cos(2 * math.pi * each) for each in d) / len(d)
    return -20 * math.exp(-0.2 * math.hypot(*d) / len(d) ** 0.5) - math.exp(waves)


@cache
def _peaks(instance, size):
    rng = Random(f"peaks {instance}")
    return [([rng.uniform(-4, 4) for _ in range(size)], rng.uniform(1, 10), rng.uniform(1, 2.5)) for _ in range(12)]


def peaks(x, optimum, instance):
    return -max(
        height * math.exp(-((math.dist(x, at) / wide) ** 2) / 2) for at, height, wide in _peaks(instance, len(x))
    )


def tangle(x, optimum, instance):
    """Kauffman's NK landscape on the signs, with K = 2."""
    signs = [each > 0 for each in x] * 2
    return sum(Random(f"{instance} {index} {signs[index : index + 3]}").random() for index in range(len(x)))


def locks(x, optimum, instance):
    """A pair of numbers earns its point only when both are near their marks."""
    near = [abs(d) < 1.5 for d in _offsets(x, optimum)]
    return -sum(near[index] and near[index + 1] for index in range(0, len(x), 2))


def worst(x, optimum, instance):
    return max(map(abs, _offsets(x, optimum)))


def needles(x, optimum, instance):
    return sum(10 ** (3 * index / len(x)) * abs(d) for index, d in enumerate(_offsets(x, optimum)))


def _one(**habits):
    return {"scripted": Writer(**habits)}


TUNING = {
    "bowl": Terrain(bowl, 10),
    "bowl, good start": Terrain(lambda x, at, n: bowl(x, [each / 4 for each in at], n), 10, _one(step=0.2), start=0.5),
    "ripples": Terrain(ripples, 4),
    "funnels": Terrain(funnels, 3, _one(step=0.3)),
    "stairs": Terrain(stairs, 10, _one(step=0.3)),
    "buggy bowl": Terrain(bowl, 6, _one(bugs=0.4, borrows=0.5)),
    "ripples, two models": Terrain(ripples, 6, {"sharp": Writer(), "sloppy": Writer(step=0.05, bugs=0.5)}),
}
HELD_OUT = {
    "valley": Terrain(valley, 5, _one(step=0.4, bugs=0.15)),
    "crater": Terrain(crater, 6, _one(step=0.6, touched=1, bugs=0.05)),
    "peaks": Terrain(peaks, 3, _one(step=0.35, borrows=0.1, spread=4)),
    "tangle": Terrain(tangle, 16, _one(step=1.0, touched=3, bugs=0.2), start=1),
    "locks": Terrain(locks, 16, _one(step=0.7, borrows=0.4)),
    "worst": Terrain(worst, 8, _one(step=0.3, touched=4, bugs=0.3)),
    "needles": Terrain(needles, 8, _one(step=0.4, touched=1, bugs=0, spread=5), start=1),
    "peaks, two models": Terrain(peaks, 5, {"timid": Writer(step=0.1), "wild": Writer(step=1.0, bugs=0.3)}),
}
