"""Evaluations a second on 32 slots of a cluster against one slot: python tests/benchmarks/cluster.py

Whole `evolog run` commands with `mutate`, the sandbox and durable commits, on a checker that sleeps. The scheduler and
the workers are separate processes on this machine. A rate is taken from the log, between the first request and the last
result of the proposed candidates, so it includes filling and draining the slots.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.clusters import Dask
from support.runs import evolog, make_task, rows

SPAN = """
SELECT sum(type = 'evaluation_finished'), max(time) - min(time) FROM events
WHERE type IN ('evaluation_requested', 'evaluation_finished') AND candidate > 0
AND seq < (SELECT seq FROM events WHERE type = 'search_ended')
"""
PROGRAM = "def solve():\n    return " + " + ".join(f"{number}.5" for number in range(1, 30)) + "\n"


def rate(folder, task, workers, slots, rounds):
    with Dask(folder, frugal=False) as dask:
        names = [f"worker{number}" for number in range(workers)]
        for name in names:
            dask.add_worker(name, slots)
        for name in names:
            dask.await_worker(name)
        db = folder / "evolog.db"
        evolog("run", task, "--cluster", dask.address, "--budget", workers * slots * rounds, "--seed", 0, db=db)
    ((evaluations, seconds),) = rows(db, SPAN)
    assert rows(db, "SELECT count(*) FROM evaluations WHERE status != 'scored'")[0][0] <= evaluations / 10
    return evaluations / seconds, evaluations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sleep", type=float, default=2.0, help="seconds that an evaluation sleeps")
    parser.add_argument("--rounds", type=int, default=15, help="candidates for each slot")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ |= {"XDG_CONFIG_HOME": name, "XDG_STATE_HOME": name}
        checker = f"import time\n\ndef check(answer):\n    time.sleep({given.sleep})\n    return answer\n"
        task = make_task(root / "task", checker=checker)
        (task / "program.py").write_text(PROGRAM)
        one, few = rate(root / "one", task, 1, 1, given.rounds)
        many, count = rate(root / "many", task, 4, 8, given.rounds)
    print(
        f"A checker that sleeps {given.sleep:g} s: 1 slot {one:.3f}/s over {few} evaluations, 32 slots (4 workers of 8)"
        f" {many:.2f}/s over {count}, which is {many / one / 32:.1%} of 32 times one."
        f" {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}."
    )


if __name__ == "__main__":
    main()
