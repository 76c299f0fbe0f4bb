"""`blame`, `costs` and `grep` on a large log, each as a multiple of the time of `evolog runs`.

python tests/benchmarks/questions.py [--candidates N] [--keep PATH]

The real engine writes the log, with a scripted model that edits a 40-line program, and a scripted score.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.models.model import Reply, Terms
from evolog.eventlog.writer import Writer
from support.runs import column
from support.simulation import Simulation

LINES = 40
TERM = re.compile(r"^total \+= weight\(\d+\) \* (\S+)$", re.MULTILINE)


def world():
    rng = random.Random(0)

    def respond(model, request):
        old = rng.choice(list(TERM.finditer(request.user.partition("## Current program")[2]))[:LINES] or [None])
        if old is None:
            return Reply("I have no idea.", input_tokens=900, output_tokens=5, cost=0.001)
        value = f"{float(old[1]) + rng.gauss(-1.6, 1):.8f}"
        edit = f"<<<<<<< SEARCH\n{old[0]}\n=======\n{old[0].removesuffix(old[1])}{value}\n>>>>>>> REPLACE\n"
        return Reply(f"Try the weight {value}.\n{edit}", input_tokens=1000, output_tokens=60, cost=rng.random() / 100)

    def score(trial):
        return None if random.Random(trial.code).random() < 0.1 else sum(map(float, TERM.findall(trial.code)))

    initial = "".join(f"total += weight({number}) * 1.5\n" for number in range(LINES))
    return Simulation(score, respond, initial=initial, terms=Terms(1, 1))


def seconds(db, *words):
    began = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("evolog"), *words, "--db", db], check=True, capture_output=True)
    return time.perf_counter() - began


def measure(db):
    Writer(db).close()  # A kept log may have the indexes of other code.
    (plan,) = column(db, "SELECT plan FROM candidates WHERE run = 'large' AND candidate >= 500 AND plan > '' LIMIT 1")
    commands = [("runs",), ("blame",), ("costs",), ("grep", plan.split()[-1].rstrip(".").lstrip("-"))]
    Path(f"{db}-index").unlink(missing_ok=True)
    print(f"The first grep, which builds the index: {seconds(db, *commands[-1]):.1f} s")
    rounds = [[seconds(db, *words) for words in commands] for _ in range(7)]
    for place, words in enumerate(commands):
        taken, ratio = median(each[place] for each in rounds), median(each[place] / each[0] for each in rounds)
        print(f"{words[0]}: {taken:.2f} s, {ratio:.1f} times `runs`")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="write the log here, or use the one that is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch
        db = options.keep or Path(scratch) / "evolog.db"
        if not db.exists():
            world().run(db, "large", budget=options.candidates, workers=8, search="greedy", models=["small", "large"])
        measure(db)
