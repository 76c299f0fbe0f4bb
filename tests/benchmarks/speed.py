"""Candidates a second beside OpenEvolve, and how speed and size hold up as a run grows.

python tests/benchmarks/speed.py [large] [peer] [growth] [latency] [start] [--repeats N] [--peer-venv DIR]

Both tools run the same task folder through their own commands, at their defaults, against one scripted model on
loopback. evolog has its sandbox on and syncs every commit. Its tuner is off, so that both evaluate as many programs.
Keep the temporary folder on a real disk.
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
max_code_length: 100000
evaluator: {{parallel_evaluations: 2, cascade_evaluation: false}}
"""


def scripted(latency=0.0):
    """A new program each time, by an edit that fits every parent."""
    rng, numbers = random.Random(0), itertools.count()

    def respond(request):
        time.sleep(latency)
        found = re.search("#+ Current [Pp]rogram\\b(?! Information)", request.user)
        old = re.search(r"^    scale = .*", request.user[found.start() :] if found else PROGRAM, re.M)[0]
        new = f"    scale = {rng.uniform(0, 2):.6f}  # {next(numbers)}"
        return f"Try another scale.\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"

    return respond


def padded(lines):
    """The program, with small functions added until it has that many lines."""
    helper = "def step{0}(values):\n    total = sum(v * {0} for v in values)\n    return total / len(values)\n\n"
    helpers = map(helper.format, range((lines - 8) // 4))
    return PROGRAM.replace("def solve", "".join(helpers) + "def solve")


def write_tasks(folder, url, lines=8):
    files = {
        "peer/initial_program.py": padded(lines),
        "peer/evaluator.py": EVALUATOR,
        "peer/config.yaml": CONFIG.format(url=url),
        "native/program.py": padded(lines),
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


def run_evolog(folder, task, count, *options, latency=0.0, lines=8):
    """The seconds of the whole command, and its log."""
    db = Path(tempfile.mkdtemp(dir=folder)) / "evolog.db"
    with ModelServer(scripted(latency)) as server:
        write_tasks(folder, server.url, lines)
        model = ("--model", "scripted", "--base-url", server.url, "--tune", "off")
        seconds = timed([EVOLOG, "run", task, *model, "--budget", count, "--workers", 2, "--db", db, *options], folder)
    assert column(db, "SELECT count(*) FROM candidates WHERE status = 'scored'") == [count + 1]
    return seconds, db


def run_peer(folder, venv, count, lines):
    output = Path(tempfile.mkdtemp(dir=folder))
    with ModelServer(scripted()) as server:
        write_tasks(folder, server.url, lines)
        task = ("peer/initial_program.py", "peer/evaluator.py", "-c", "peer/config.yaml")
        seconds = timed([venv / "bin/openevolve-run", *task, "-i", count, "-o", output], folder)
    evaluated = sum(log.read_text().count("completed in") for log in output.glob("logs/*.log"))
    assert evaluated >= 0.95 * count, f"the peer evaluated only {evaluated} candidates"
    return seconds


def large(folder, options):
    peer(folder, options, count=600, lines=250)


def peer(folder, options, count=2000, lines=8):
    rounds = []
    for _ in range(options.repeats):
        ours = [run_evolog(folder, task, count, lines=lines)[0] for task in ("peer", "native")]
        rounds.append([run_peer(folder, options.peer_venv, count, lines), *ours])
    rates = [count / median(times) for times in zip(*rounds, strict=True)]
    for name, rate in zip((PEER, "evolog, the same folder", "evolog, a native task"), rates, strict=True):
        print(f"Candidates a second over {count} of {lines} lines, {name}: {rate:.1f} ({rate / rates[0]:.1f} times)")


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
    parts = {part.__name__: part for part in (large, peer, growth, latency, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-venv", type=Path, help="an environment that has the peer already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.peer_venv is None and {"large", "peer", "start"} & set(options.parts):
            options.peer_venv = Path(scratch) / "peer-venv"
            subprocess.run([sys.executable, "-m", "venv", options.peer_venv], check=True)
            subprocess.run([options.peer_venv / "bin/pip", "install", "-q", PEER], check=True)
        for name in options.parts:
            parts[name](Path(scratch), options)
