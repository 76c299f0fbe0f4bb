"""What the allocators save and miss on a recorded history.

    python tests/benchmarks/allocator_backtest.py HISTORY [--seeds 3] [--margins 1.8 2.35]

The runs are split in two by a hash of their names. The constants of `adaptive` were chosen on the tuning half alone.
"""

import argparse
import hashlib
import tempfile
import time
from pathlib import Path

from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.backtest import Totals, backtest, settings_for
from evolog.eventlog.reader import Log


def is_tuning(name):
    return hashlib.sha256(name.encode()).digest()[0] % 2 == 0


def report(log, label, given, seeds):
    began, halves = time.process_time(), {"tuning": Totals(), "held out": Totals()}
    for seed in range(seeds):
        settings = settings_for(given | {"seed": seed})
        for name in log.run_names():
            halves["tuning" if is_tuning(name) else "held out"] += backtest(log, name, settings)
    whole = sum(halves.values(), Totals())
    for part, totals in (halves | {"all": whole}).items():
        if totals.candidates:
            print(
                f"{label:22} {part:9} cases {totals.cases_used / totals.cases_total:6.1%}"
                f"  full {totals.full_evaluations / totals.candidates:6.1%}"
                f"  new bests found {totals.new_bests_found / totals.new_bests:6.1%} of {totals.new_bests // seeds}"
                f"  runs whose best was found {totals.final_bests_found / seeds:.1f}"
            )
    print(f"{label:22} {1000 * (time.process_time() - began) / whole.candidates:.1f} ms of CPU a candidate", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--margins", type=float, nargs="*", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        import_runs(arguments.history, db := Path(folder) / "history.db")
        with Log(db) as log:
            for allocator in ("adaptive", "cascade"):
                report(log, allocator, {"allocator": allocator}, arguments.seeds)
            for margin in arguments.margins:
                given = {"allocator": "adaptive", "adaptive.margin": margin}
                report(log, f"adaptive, margin {margin:g}", given, arguments.seeds)


if __name__ == "__main__":
    main()
