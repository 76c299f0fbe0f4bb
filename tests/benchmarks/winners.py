"""How often a noisy run crowns the right program: `python tests/benchmarks/winners.py [RUNS]`.

The real engine, with scripted candidates and simulated noise of standard deviation 1.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.noise import CANDIDATES, NOISES, noisy_run


def measure(noise, gain, seeds):
    with tempfile.TemporaryDirectory() as folder:
        results = [noisy_run(Path(folder, f"{seed}.db"), noise, gain, seed) for seed in seeds]
    crowned = mean(each.best_is_better if gain else each.claims_gain for each in results)
    covered = mean(each.covers for each in results)
    extra = mean(each.evaluations - CANDIDATES - 1 for each in results)
    return f"| {noise} | {gain} | {crowned:.1%} | {covered:.1%} | {extra:.0f} |"


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    print("| Noise | True gain | Crowned, or claimed | Interval covers | Extra evaluations |\n|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for row in [pool.submit(measure, noise, gain, seeds) for noise in NOISES for gain in (0, 2, 4)]:
            print(row.result(), flush=True)
