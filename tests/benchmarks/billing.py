"""Capped runs against a scripted provider that keeps its own bill: python tests/benchmarks/billing.py [RUNS]

It fails if any bill passes its cap, or any run's total is under its bill.
"""

import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.billing_soak import soak_run

if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(6) as pool:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = folder
        tally = sum(pool.map(partial(soak_run, Path(folder)), range(runs)), Counter())
    for name, count in sorted(tally.items()):
        print(f"{name:32} {count:10,.{2 if 'dollars' in name else 0}f}")
    print("No bill passed its cap, and no total was under its bill.")
