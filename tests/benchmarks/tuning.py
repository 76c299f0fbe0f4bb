"""What free tuning does to a score that it sees, and to a held-out one.

    python tests/benchmarks/tuning.py [SEEDS]

Each seed draws a small validation set, which is easy to overfit, and a large held-out one. The real engine tunes the
initial program in this process, and no model is called. Both scores are losses.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.tasks.contract import Outcome
from support.runs import column
from support.simulation import Simulation

REGRESSION = """\
import numpy as np

def f(x, y, new):
    def kernel(a, b):
        return np.exp(-1.0 * (((a[:, None] - b) * [1.0, 1.0, 1.0]) ** 2).sum(axis=2))
    return kernel(new, x) @ np.linalg.solve(kernel(x, x) + 0.1 * np.eye(len(x)), y)
"""
SCHEDULING = """\
import numpy as np

def f(length, due, weight):
    return 1.0 * np.log(weight) - 1.0 * np.log(length) - 0.5 * (due / 100.0) ** 1.0
"""


def regression(rng):
    """Kernel ridge regression from 60 noisy points, scored on 30 and held out on 300."""
    x = rng.uniform(-2, 2, (390, 3))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + rng.normal(0, 0.3, 390)

    def losses(f):
        errors = (f(x[:60], y[:60], x[60:]) - y[60:]) ** 2
        return errors[:30].mean(), errors[30:].mean()

    return losses


def scheduling(rng):
    """Weighted tardiness of 20 jobs, scored on 5 instances and held out on 200."""
    jobs = [rng.integers(1, high, (205, 20)) for high in (20, 150, 10)]

    def losses(f):
        order = np.argsort(-f(*jobs), axis=1)
        length, due, weight = (np.take_along_axis(each, order, axis=1) for each in jobs)
        tardiness = (weight * np.maximum(0, length.cumsum(axis=1) - due)).sum(axis=1)
        return tardiness[:5].mean(), tardiness[5:].mean()

    return losses


def gains(code, losses, seed, db):
    """The percent by which each loss fell."""

    def score(trial):
        exec(trial.code, names := {})
        seen, hidden = map(float, losses(names["f"]))
        return Outcome("scored", seen, hidden={"test": hidden})

    run = Simulation(score, initial=code, task={"direction": "minimize"}).run(db, tune="on", budget=0, seed=seed)
    query = "SELECT test_score FROM evaluations WHERE candidate = ?"
    before, after = (column(db, query, each)[0] for each in (0, run.best_id))
    return 100 * (1 - run.best_score / run.initial.score), 100 * (1 - after / before)


def main(seeds=12):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder)
        for code, task in ((REGRESSION, regression), (SCHEDULING, scheduling)):
            name = task.__name__
            results = [
                gains(code, task(np.random.default_rng(seed)), seed, Path(folder, f"{name}{seed}.db"))
                for seed in range(seeds)
            ]
            seen, held_out = np.transpose(results)
            low, high = stats.ttest_1samp(held_out, 0).confidence_interval()
            print(
                f"{name}: the loss fell by {seen.mean():.1f}%, and the held-out one by {held_out.mean():.1f}%"
                f" (95%: {low:.1f} to {high:.1f}). It rose in {sum(held_out < 0)} of {seeds} runs."
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
