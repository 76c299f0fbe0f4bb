"""Runs in which the truth is known: every candidate is as good as the initial program, but for one."""

import itertools
import math
from dataclasses import dataclass, replace
from random import Random

from evolog.analysis.speedups import speedup
from evolog.engine.tasks.contract import Outcome

from .simulation import Simulation

CANDIDATES = 50
TRUE_SCORE = 100.0
NOISES = {
    "Gaussian": lambda rng: rng.gauss(0, 1),
    "Student's t, 3 degrees": lambda rng: rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.5, 2)),
    "one in 20 slowed": lambda rng: (rng.gauss(0, 1) - 8 * (rng.random() < 0.05) + 0.4) / math.sqrt(1 + 64 * 0.0475),
}
"""Each has mean 0 and standard deviation 1."""


@dataclass
class Result:
    claims_gain: bool
    best_is_better: bool
    covers: bool
    evaluations: int


def noisy_world(truth, noise="Gaussian"):
    """`truth(n)` is the mean score of the program that the model writes nth. The initial program is the 0th."""
    numbers = itertools.count(1)
    return Simulation(
        lambda trial: truth(int(trial.code[4:])) + NOISES[noise](Random(trial.seed)),
        lambda model, request: f"```python\nx = {next(numbers)}\n```",
        initial="x = 0\n",
    )


def noisy_run(db, noise, gain, seed, candidates=CANDIDATES, **settings):
    better = Random(seed).randint(1, candidates)

    def truth(number):
        return TRUE_SCORE + gain * (number == better)

    run = noisy_world(truth, noise).run(db, budget=candidates, seed=seed, allocator="full", **settings)
    best = run.best
    covers = best.margin is not None and abs(best.score - truth(best.id)) <= best.margin
    return Result(best.id != 0, best.id == better, covers, run.usage.full_evaluations)


def timed_world(truth, noise):
    """`truth(n)` is the nth program's speed-up, and `noise(n)` the standard deviation of its pairs' ratios."""

    def time(trial):
        number, rng = int(trial.code[4:]), Random(trial.seed)
        pairs = tuple((truth(number) * rng.lognormvariate(0, noise(number)), 1.0) for _ in range(10))
        return Outcome("scored", speedup(pairs), pairs=pairs)

    world = noisy_world(truth)
    return replace(world, score=time, task={"baseline": 1.0, "noisy": True})
