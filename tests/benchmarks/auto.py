"""The mean rank of every search method at equal budget, on scripted landscapes and on the bundled tasks.

    python tests/benchmarks/auto.py [SUITE ...] [--budget N] [--seeds N] [--methods NAME ...] [--keep FILE]

`scripted` and `bundled`, the default, were not used to tune `auto`; `tuning` and `tuning-mutate` were. The bundled
tasks run with `mutate` in the real sandbox, on smaller instances. Methods are ranked on each task and seed, 1 being
the best. `p` is that of Wilcoxon's signed-rank test of those ranks against `auto`'s. `--keep` saves each result, so
that the benchmark can be stopped and continued.
"""

import argparse
import asyncio
import json
import os
import signal
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import mutate

from evolog.engine.config import configure
from evolog.engine.config.overrides import parse_assignment
from evolog.engine.experiments.studies.pool import Pool
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.runs import launch
from evolog.engine.settings import cores
from support import terrains
from support.landscapes import call_here
from support.simulation import Simulation

BUNDLED = {
    "circle26": {},
    "binpack": {"task.cases": 6, "task.items": 100},
    "knapsack": {"task.cases": 6},
    "palindrome-partial": {"task.cases": 4, "task.size": 6},
    "polyomino": {"task.cases": 2, "task.min_pieces": 20, "task.max_pieces": 30},
}
PROGRAMS = {name: getattr(mutate, name.upper()) for name in ("curve", "valley", "rings", "schedule", "control")}
SUITES = {"scripted": terrains.HELD_OUT, "bundled": BUNDLED, "tuning": terrains.TUNING, "tuning-mutate": PROGRAMS}


def launching(suite, task, seed, given, db, pool):
    if suite == "bundled":
        given |= BUNDLED[task] | {"models": ["mutate"]}
        return launch.start(configure.load(task, None, None, given), given, db=db, outside=pool.outside)
    if suite == "tuning-mutate":
        measure = getattr(mutate, task)
        world = Simulation(lambda trial: mutate.loss(trial.code, measure), None, call_here, PROGRAMS[task])
        world.task["direction"] = "minimize"
    else:
        terrain = SUITES[suite][task]
        world, given["models"] = terrain.world(seed, given["seed"]), list(terrain.writers)
    return launch.start(world.loaded, given, db=db, outside=world.outside)


async def measure(jobs, budget, results, keep, folder, workers):
    """Each run is sequential. A method may carry settings, as in `auto,auto.turn=5`."""

    async def work(pool):
        for seed, suite, task, method in jobs:
            if (key := f"{suite} {task} {method} {budget[suite]} {seed}") in results:
                continue
            search, *assignments = method.split(",")
            given = {"search": search, "budget": budget[suite], "seed": seed, "workers": 1, "genes": "off"}
            given |= dict(map(parse_assignment, assignments))
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                run = await pool.run(launching(suite, task, seed, given, Path(scratch) / "evolog.db", pool))
            assert run.status == "finished", run.reason
            results[key] = -np.inf if run.best is None else run.merit(run.best_score)
            if keep:
                with keep.open("a") as file:
                    print(json.dumps([key, results[key]]), file=file)

    async with Pool(workers) as pool:
        await asyncio.gather(*(work(pool) for _ in range(workers)))


def tabulate(suites, methods, seeds, budget, results):
    from scipy.stats import rankdata, wilcoxon

    def row(name, values, form="11.2f"):
        print(f"{name:32}", *(f"{each:{form}}" for each in values))

    row("mean rank", [each[-11:] for each in methods], ">11")
    everything = []
    for suite in suites:
        blocks = []
        for task in SUITES[suite]:
            merits = [
                [results[f"{suite} {task} {method} {budget[suite]} {seed}"] for method in methods] for seed in seeds
            ]
            blocks += list(ranks := rankdata(np.negative(merits), axis=1))
            row(f"  {task}", ranks.mean(axis=0))
        row(suite, np.mean(blocks, axis=0))
        everything += blocks
    row("all", np.mean(everything, axis=0))
    if "auto" in methods:
        leads = np.transpose(everything) - np.transpose(everything)[methods.index("auto")]
        row("p", [wilcoxon(each).pvalue if each.any() else np.nan for each in leads], "11.2g")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", default=["scripted", "bundled"])
    parser.add_argument("--methods", nargs="+", default=[each for each in SEARCH_METHODS if each != "independent"])
    parser.add_argument("--budget", type=int, help="Default: 60 on the bundled tasks, and 100 elsewhere.")
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    kept = given.keep.read_text().splitlines() if given.keep and given.keep.exists() else []
    results = dict(map(json.loads, kept))
    budget = {suite: given.budget or (60 if suite == "bundled" else 100) for suite in given.suites}
    tasks = [(suite, task) for suite in given.suites for task in SUITES[suite]]
    jobs = ((seed, *task, method) for seed, task, method in product(seeds, tasks, given.methods))
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, lambda *_: 1 / 0)
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
        os.environ.update(XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder)
        asyncio.run(measure(jobs, budget, results, given.keep, folder, given.workers))
    tabulate(given.suites, given.methods, seeds, budget, results)


if __name__ == "__main__":
    main()
