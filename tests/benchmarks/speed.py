"""Candidates a second beside OpenEvolve, and how speed and size hold up as a run grows.

python tests/benchmarks/speed.py [peer] [growth] [latency] [start] [--repeats N] [--peer-venv DIR]

Both tools run the same task folder through their own commands, at their defaults, against one scripted model on
loopback. evolog has its sandbox on and syncs every commit. Keep the temporary folder on a real disk.
"""

import argparse
import itertools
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

from support.model_server import ModelServer
from support.runs import column, rows

PEER = "openevolve==0.4.0"
EVOLOG = Path(sys.executable).with_name("evolog")
PROGRAM = """\
# EVOLVE-BLOCK-START
import numpy as np

def solve():
    points = np.linspace(0, 1, 50)
    scale = 0.5
    return float(np.sin(points * scale).sum())
# EVOLVE-BLOCK-END
"""
EVALUATOR = """\
import importlib.util

def evaluate(path):
    spec = importlib.util.spec_from_file_location("program", path)
    program = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    return {"combined_score": program.solve()}
"""
CONFIG = """\
llm: {{api_base: "{url}", api_key: unused, models: [{{name: scripted, weight: 1.0}}]}}
evaluator: {{parallel_evaluations: 2, cascade_evaluation: false}}
"""


def scripted(latency=0.0):
    """A new program each time, by an edit that fits every parent."""
    rng, numbers = random.Random(0), itertools.count()

    def respond(request):
        time.sleep(latency)
        current = request.user[re.search("#+ Current [Pp]rogram\\b(?! Information)", request.user).start() :]
        old = re.search(r"^    scale = .*", current, re.M)[0]
        new = f"    scale = {rng.uniform(0, 2):.6f}  # {next(numbers)}"
        return f"Try another scale.\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"

    return respond


def write_tasks(folder, url):
    files = {
        "peer/initial_program.py": PROGRAM,
        "peer/evaluator.py": EVALUATOR,
        "peer/config.yaml": CONFIG.format(url=url),
        "native/program.py": PROGRAM,
        "native/checker.py": "def check(answer):\n    return answer\n",
        "native/task.toml": 'description = "Return a large number."\nentry = "solve"\n',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def timed(command, folder):
    home = {"XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "OPENAI_API_KEY": "unused"}
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, env=os.environ | home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return time.perf_counter() - began


def run_evolog(folder, task, count, *options, latency=0.0):
    """The seconds of the whole command, and its log."""
    db = Path(tempfile.mkdtemp(dir=folder)) / "evolog.db"
    with ModelServer(scripted(latency)) as server:
        write_tasks(folder, server.url)
        model = ("--model", "scripted", "--base-url", server.url)
        seconds = timed([EVOLOG, "run", task, *model, "--budget", count, "--workers", 2, "--db", db, *options], folder)
    assert column(db, "SELECT count(*) FROM candidates WHERE status = 'scored'") == [count + 1]
    return seconds, db


def run_peer(folder, venv, count):
    output = Path(tempfile.mkdtemp(dir=folder))
    with ModelServer(scripted()) as server:
        write_tasks(folder, server.url)
        task = ("peer/initial_program.py", "peer/evaluator.py", "-c", "peer/config.yaml")
        seconds = timed([venv / "bin/openevolve-run", *task, "-i", count, "-o", output], folder)
    evaluated = sum(log.read_text().count("completed in") for log in output.glob("logs/*.log"))
    assert evaluated >= 0.95 * count, f"the peer evaluated only {evaluated} candidates"
    return seconds


def peer(folder, options):
    count, rounds = 2000, []
    for _ in range(options.repeats):
        ours = [run_evolog(folder, task, count)[0] for task in ("peer", "native")]
        rounds.append([run_peer(folder, options.peer_venv, count), *ours])
    rates = [count / median(times) for times in zip(*rounds, strict=True)]
    for name, rate in zip((PEER, "evolog, the same folder", "evolog, a native task"), rates, strict=True):
        print(f"Candidates a second over {count}, {name}: {rate:.1f} ({rate / rates[0]:.1f} times)")


def growth(folder, options):
    count = 20_000
    _, db = run_evolog(folder, "peer", count)
    times = column(db, "SELECT time FROM events WHERE type = 'candidate_settled' ORDER BY seq")
    first, last = times[count // 10] - times[0], times[-1] - times[-1 - count // 10]
    print(f"Cost per candidate over {count}, last tenth against first: {last / first:.2f} times")
    size = sum(file.stat().st_size for file in db.parent.glob("evolog.db*") if file.is_file())
    print(f"Disk per candidate: {size / count / 1000:.1f} KB")


def latency(folder, options):
    count, slots = 1920, 64
    _, db = run_evolog(folder, "peer", count, "--model-calls", slots, latency=1.0)
    ((seconds,),) = rows(db, "SELECT max(time) - min(time) FROM events WHERE type != 'run_started'")
    print(f"A model with 1 s latency and {slots} calls in flight: {count / seconds / slots:.0%} of the ideal rate")


def start(folder, options):
    _, db = run_evolog(folder, "native", 200)
    commands = {
        f"{PEER} --help": [options.peer_venv / "bin/openevolve-run", "--help"],
        "evolog --help": [EVOLOG, "--help"],
        "evolog runs": [EVOLOG, "runs", "--db", db],
    }
    rounds = [[timed(command, folder) for command in commands.values()] for _ in range(15)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        print(f"{name}: {seconds * 1000:.0f} ms ({seconds / medians[0]:.2f} times)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, growth, latency, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-venv", type=Path, help="an environment that has the peer already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.peer_venv is None and {"peer", "start"} & set(options.parts):
            options.peer_venv = Path(scratch) / "peer-venv"
            subprocess.run([sys.executable, "-m", "venv", options.peer_venv], check=True)
            subprocess.run([options.peer_venv / "bin/pip", "install", "-q", PEER], check=True)
        for name in options.parts:
            parts[name](Path(scratch), options)
