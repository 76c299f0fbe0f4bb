"""Replay, time travel, memory and SQL on a log of over a million events.

python tests/benchmarks/large_log.py [--candidates N] [--keep PATH]

The real engine writes the log, with a scripted model and a scripted score in its own process.
"""

import argparse
import os
import random
import resource
import sqlite3
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from importlib import resources
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.loop.replay import advance, catch_up, first_step, replay
from evolog.engine.loop.snapshots import Snapshots
from evolog.eventlog.reader import END, Log
from evolog.eventlog.verify import require_intact
from evolog.eventlog.writer import Writer
from support.simulation import Simulation


def world():
    rng = random.Random()

    def respond(model, request):
        current = request.user[request.user.index("## Current program") :]
        old = current[current.index("x = ") :].partition("\n")[0]
        new = f"x = {float(old[4:]) + rng.gauss(-0.3, 0.2)}"
        return f"Try {new}.\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"

    return Simulation(lambda trial: float(trial.code[4:]), respond)


def write(db, candidates):
    """The engine's peak memory in MB at 100,000 candidates, or at the end if that comes first."""
    world().run(db, "small", budget=100, workers=8)
    world().run(db, "large", budget=min(candidates, 100_000), workers=8)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if candidates > 100_000:
        world().resume(db, "large", budget=candidates)
    return peak


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def read_and_replay(log, first, last):
    """The seconds of each. They take turns on stretches of the run, since the machine's speed drifts."""
    fold, reading, replaying = first_step(log, "large", END, {}), 0, 0
    for start in range(first, last, 20_000):
        reading += seconds(deque, log.records("large", start, start + 20_000), 0)
        replaying += seconds(advance, fold, log.records("large", start, start + 20_000))
    assert fold.run.seq == last
    return reading, replaying


def steps(db, query):
    """SQLite's own count of the work, in thousands of instructions, for the small run beside the large one."""
    connection, ticks = sqlite3.connect(db), []
    connection.set_progress_handler(lambda: ticks.append(None), 1000)
    connection.execute(query, {"run": "small"}).fetchall()
    connection.close()
    return len(ticks)


def one_round(db):
    """Every time once, so that those which are compared are taken close together."""
    with Log(db) as log:
        reading, full = read_and_replay(log, *log.span("large"))
        # A jump reads every snapshot before it, so the worst place is the event before the last of them.
        ((worst,),) = log.rows("SELECT max(seq) - 1 FROM snapshots WHERE run = 'large'")
        jump, hashing = seconds(replay, log, "large", worst), seconds(require_intact, log, "large")
    return reading, full, hashing, jump, seconds(lambda: world().resume(db, "large", seed=random.getrandbits(30)))


def measure(db):
    with Writer(db) as log:  # A kept log may have the snapshots of other code.
        catch_up(log, Snapshots(log, "large"))
    rounds = [one_round(db) for _ in range(5)]
    reading, full, hashing, jump, resumed = (median(times) for times in zip(*rounds, strict=True))
    print(f"Read in {reading:.1f} s, replayed in {full:.1f} s ({full / reading:.1f} times)")
    print(f"Checking the hashes: {hashing:.1f} s")
    for name, place, taken in (("The slowest jump", 3, jump), ("Resuming, until the engine has ended", 4, resumed)):
        shares = [each[place] / each[1] for each in rounds]
        print(f"{name}: {taken:.2f} s, {median(shares):.3f} of a full replay ({min(shares):.3f} to {max(shares):.3f})")
    queries = resources.files("evolog.eventlog").joinpath("queries.sql").read_text().split("\n\n")
    most = max(steps(db, query) for query in queries)
    print(
        f"The documented queries, on a run of 100 candidates in that log: at most {most} thousand SQLite instructions"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=126_000)
    parser.add_argument("--keep", type=Path, help="write the log here, or use the one that is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch
        db = options.keep or Path(scratch) / "evolog.db"
        if not db.exists():
            with ProcessPoolExecutor(1) as fresh:
                peak = fresh.submit(write, db, options.candidates).result()
            print(f"Engine memory at {min(options.candidates, 100_000):,} candidates: {peak:.0f} MB")
        measure(db)
