"""How often `diagnose --probe` names a planted regime, on the real engine with scripted models and scores.

python tests/benchmarks/diagnosis.py [--first SEED] [--seeds N] [--regime NAME] [--each] [--jobs N]
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.experiments.diagnosis.case import Case
from evolog.engine.experiments.diagnosis.design import design
from evolog.engine.experiments.diagnosis.probe import Probe
from evolog.eventlog.reader import Log
from support.regimes import KINDS, METHODS, MODELS, plant

CANDIDATES = 60
FULL_GRID = len(MODELS) * len(METHODS) * 5 * CANDIDATES
NAMES = [*(regime for regime in KINDS if regime != "nothing"), "stalled", "undetermined"]


def scenario(planting):
    """The verdicts before and after the probe, and every candidate used, the first run's included."""
    world, seed = plant(*planting), planting[1]
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = folder
        db = Path(folder) / "evolog.db"
        world.run(db, "run", models=[world.model], search=world.search, budget=CANDIDATES, seed=seed)
        with Log(db) as log:
            case = Case.read(log, "run")
            probe = Probe(case, asyncio.run(design(case, {"models": MODELS}, (), world.outside)), outside=world.outside)
            asyncio.run(probe.run())
            return case.verdict, probe.case.verdict, CANDIDATES + probe.case.probed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed; the rules were developed below 100")
    parser.add_argument("--seeds", type=int, default=40, help="scenarios for each regime")
    parser.add_argument("--regime", action="append", help="a regime, or one kind of it")
    parser.add_argument("--each", action="store_true", help="print every scenario that is not named firmly and rightly")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    arguments = parser.parse_args()

    seeds = range(arguments.first, arguments.first + arguments.seeds)
    scenarios = [(planted, seed) for seed in seeds for planted in arguments.regime or KINDS]
    results = {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for (planted, seed), (before, after, used) in zip(scenarios, pool.map(scenario, scenarios), strict=True):
            truth = next(regime for regime, kinds in KINDS.items() if planted in (regime, *kinds))
            results.setdefault(truth, []).append((before, after, used))
            if arguments.each and (after.regime != truth or after.provisional):
                print(plant(planted, seed).landscape.kind, seed, after.regime, after.provisional, used, after.summary)

    print("| Planted |", " | ".join(NAMES), "| Candidates |\n" + "|---" * (len(NAMES) + 2) + "|")
    for truth, rows in results.items():
        named = Counter(after.regime for _, after, _ in rows)
        provisional = Counter(after.regime for _, after, _ in rows if after.provisional)
        cells = (f"{named[name]} ({provisional[name]})" if named[name] else "" for name in NAMES)
        print(f"| {truth} |", " | ".join(cells), f"| {fmean(used for *_, used in rows):.0f} |")
    print("In brackets: how many of those were provisional.\n")
    rows = [(truth, *row) for truth, each in results.items() if truth != "nothing" for row in each]
    for title, column in (("One run", 1), ("With the probe", 2)) if rows else ():
        right = fmean(row[column].regime == row[0] for row in rows)
        wrong = fmean(row[column].regime != row[0] and not row[column].provisional for row in rows)
        print(f"{title}: {right:.1%} of {len(rows)} named rightly, {wrong:.1%} wrongly and not provisional")
    if rows:
        used = fmean(row[3] for row in rows)
        print(f"Candidates: {used:.0f} on average, {used / FULL_GRID:.1%} of the full grid's {FULL_GRID}")
    print(f"CPU: {sum(os.times()[:4]):.0f} s")


if __name__ == "__main__":
    main()
