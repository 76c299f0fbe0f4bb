"""The mean score of every search method at equal budget, on simulated landscapes.

    python tests/benchmarks/auto.py [tuning | held-out] [--history FILE] [--seeds N] [--methods NAME ...]

`auto` was tuned on the `tuning` set only. `--history` adds two landscapes that are fitted to recorded runs. The real
`decide` and fold run in memory, one candidate at a time, against a scripted model. A method may carry settings, as in
`auto,auto.restart_after=10`.
"""

import argparse
import json
import sys
from itertools import product
from multiprocessing import Pool
from pathlib import Path

import msgspec
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.config.overrides import parse_assignment, with_overrides
from evolog.engine.loop.decide import decide
from evolog.engine.loop.fold import Fold
from evolog.engine.models.model import Request
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.prompts.calls import text_of
from evolog.engine.settings import Settings
from evolog.engine.tasks.contract import Outcome, Trial
from evolog.eventlog import events as ev
from evolog.eventlog.records import Record
from evolog.eventlog.texts import Texts
from support import terrains

SETS = {"tuning": terrains.TUNING, "held-out": terrains.HELD_OUT}
USUAL = {"models": ["scripted"], "workers": 1, "allocator": "full", "genes": "off"}


def result(world, run, request):
    texts = run.texts
    if isinstance(request, ev.CallRequested):
        reply = world.respond(request.model, Request(text_of(run, request.system), text_of(run, request.user)))
        return ev.CallAnswered(request.call, texts.put(reply), "stop", 0, request.candidate)
    if isinstance(request, ev.ScriptRequested):
        value, error = world.call(texts[request.code], request.function, json.loads(texts[request.args]), request.seed)
        return ev.ScriptFinished(request.script, json.loads(json.dumps(value)), error)
    outcome = world.score(Trial(texts[run.candidates[request.candidate].code], request.seed))
    status, score = (outcome.status, outcome.score) if isinstance(outcome, Outcome) else ("scored", outcome)
    return ev.EvaluationFinished(request.candidate, request.kind, request.reason, status, 0, score)


def simulate(method, landscape, seed, budget):
    """The best score after each candidate."""
    world = landscape.world(seed)
    search, *assignments = method.split(",")
    given = USUAL | {"search": search, "seed": seed, "budget": budget} | dict(map(parse_assignment, assignments))
    texts = Texts(None)
    texts.put(world.initial)
    started = ev.RunStarted(world.loaded.task, msgspec.to_builtins(with_overrides(Settings(), given, {})))
    fold = Fold.start("simulated", texts, Record(1, 0, started), {})
    run = fold.run
    while not run.ending:
        fold.apply(Record(run.seq + 1, 0, decide(fold) or result(world, run, run.flight.requests()[0])))
    scores = [-np.inf if each.score is None else each.score for each in run.candidates]
    return np.maximum.accumulate(scores + [-np.inf] * (budget + 1 - len(scores))).tolist()


def lead(ours, theirs):
    """In percent, with a 95% interval over the seeds, which are the last axis."""
    from scipy.stats import t

    gaps = 100 * (ours - theirs).reshape(-1, ours.shape[-1]).mean(axis=0) / theirs.mean()
    return f"{gaps.mean():+5.1f}% ±{t.ppf(0.975, len(gaps) - 1) * gaps.std(ddof=1) / len(gaps) ** 0.5:.1f}"


def tabulate(names, methods, curves):
    """`curves` is by method, landscape, seed and candidate. The first method is compared with the others."""
    final = curves[..., -1]
    print(f"{'mean score':24}", *(f"{each[-10:]:>10}" for each in methods), f"  {methods[0]} against the best other")
    for name, scores in [*zip(names, final.swapaxes(0, 1), strict=True), ("all", final)]:
        means = [each.mean() for each in scores]
        rival = 1 + np.argmax(means[1:])
        print(f"{name:24}", *(f"{each:10.3f}" for each in means), " ", lead(scores[0], scores[rival]), methods[rival])
    mean_curves = curves.mean(axis=(1, 2))
    for method, scores, curve in list(zip(methods, final, mean_curves, strict=True))[1:]:
        reached = np.flatnonzero(mean_curves[0] >= curve[-1])
        sooner = f"reaches its final score after {reached[0]} candidates" if reached.size else "never reaches it"
        print(f"Against {method}: {lead(final[0], scores)}, and {sooner}")


def main():
    fixed = [each for each in SEARCH_METHODS if each not in ("auto", "independent")]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", nargs="?", choices=SETS, default="held-out")
    parser.add_argument("--history", help="gzipped JSON Lines")
    parser.add_argument("--methods", nargs="+", default=["auto", *fixed])
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=30)
    given = parser.parse_args()
    landscapes = SETS[given.set] | (terrains.recorded(given.history) if given.history else {})
    runs = product(given.methods, landscapes.values(), range(given.seeds), [given.budget])
    with Pool() as pool:
        curves = pool.starmap(simulate, runs, chunksize=10)
    shape = len(given.methods), len(landscapes), given.seeds, -1
    tabulate(landscapes, given.methods, np.reshape(curves, shape))


if __name__ == "__main__":
    main()
