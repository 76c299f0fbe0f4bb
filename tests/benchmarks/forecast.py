"""How well the chance of a further gain foretells what recorded runs went on to do.

    python tests/benchmarks/forecast.py HISTORY [--fit]

Each run is cut at a third, a half and two thirds. Its first part is diagnosed, and the forecast is for the rest.
`--fit` prints the weights that these runs give instead, and their skill on settings that each fit has not seen.
"""

import argparse
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

from evolog.analysis.evidence import gather
from evolog.analysis.forecast import exposure, features, forecast
from evolog.analysis.reading import MIN_CANDIDATES, Progress
from evolog.analysis.regimes import decide
from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.traces import read_traces
from evolog.eventlog.reader import Log

CUTS = (1 / 3, 1 / 2, 2 / 3)
FOLDS = 5


def gained(trace, cut, more):
    return trace.best(cut + more) != trace.best(cut)


def skill(chances, outcomes):
    """The share of the base rate's Brier score that is saved. The base rate is that of these very outcomes."""
    return 1 - np.mean((chances - outcomes) ** 2) / outcomes.var()


def fit(traces):
    """By maximum likelihood, over many cuts and horizons."""
    rows = []
    for trace in traces:
        fold = zlib.crc32(trace.configuration.generator.encode()) % FOLDS
        for cut in range(MIN_CANDIDATES, trace.proposed - 9, 7):
            if (progress := Progress.of(trace, cut)).best is not None:
                for more in {10, min(25, trace.proposed - cut), trace.proposed - cut}:
                    rows.append((fold, gained(trace, cut, more), exposure(progress, more), *features(progress)))
    table = np.array(rows)
    folds, outcomes, exposures, values = *table.T[:3], table[:, 3:]

    def chances(weights):
        return np.clip(-np.expm1(-exposures * np.exp(values @ weights)), 1e-9, 1 - 1e-9)

    def weights_of(chosen):
        def loss(weights):
            return -np.log(np.where(outcomes, chances(weights), 1 - chances(weights)))[chosen].mean()

        return minimize(loss, np.zeros(values.shape[1])).x

    unseen = sum(chances(weights_of(folds != fold)) * (folds == fold) for fold in range(FOLDS))
    print(f"Weights: {weights_of(folds >= 0).round(2)}. Skill on unseen settings: {skill(unseen, outcomes):.1%}")


def check(traces, log):
    rows, by_regime = [], defaultdict(list)
    for number, trace in enumerate(traces):
        for cut in (round(share * trace.proposed) for share in CUTS):
            first = replace(trace, steps=[step for step in trace.steps if step.proposed <= cut])
            if found := forecast(Progress.of(first), trace.proposed - cut):
                rows.append((number, found.chance, gained(trace, cut, trace.proposed)))
                share = abs(trace.best() - first.best()) / (Progress.of(trace).gain or 1)
                by_regime[decide(gather(first, [first], log.texts.__getitem__)).regime].append(share)
    runs, chances, outcomes = np.array(rows).T
    places, rng = [np.flatnonzero(runs == each) for each in np.unique(runs)], np.random.default_rng(0)
    draws = (
        np.concatenate([places[each] for each in rng.integers(len(places), size=len(places))]) for _ in range(1000)
    )
    low, high = np.quantile([skill(chances[each], outcomes[each]) for each in draws], [0.025, 0.975])
    print(f"{len(rows)} cuts of {len(traces)} runs, of which {outcomes.mean():.0%} gained again.")
    print(f"Brier score {np.mean((chances - outcomes) ** 2):.4f}, against {outcomes.var():.4f} for the base rate:")
    print(f"{skill(chances, outcomes):.1%} lower (95% interval over runs: {low:.0%} to {high:.0%}).\n")
    print("| Forecast | Cuts | Mean forecast | Gained |\n|---|---|---|---|")
    for band in range(5):
        if (within := np.minimum(chances * 5 // 1, 4) == band).any():
            figures = f"{within.sum()} | {chances[within].mean():.0%} | {outcomes[within].mean():.0%}"
            print(f"| {20 * band}% to {20 * band + 20}% | {figures} |")
    print("\n| Verdict | Cuts | Gained | Median share of the run's gain still to come |\n|---|---|---|---|")
    for regime, shares in sorted(by_regime.items()):
        print(f"| {regime} | {len(shares)} | {np.mean(np.array(shares) > 0):.0%} | {np.median(shares):.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        import_runs(arguments.history, db := Path(folder) / "history.db")
        with Log(db) as log:
            traces = read_traces(log)
            fit(traces) if arguments.fit else check(traces, log)


if __name__ == "__main__":
    main()
