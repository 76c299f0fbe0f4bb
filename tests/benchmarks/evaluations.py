"""What one evaluation of a short numpy program costs, in the native format and in OpenEvolve's.

The last task lies in a project of 200 MB in 5,000 files.

python tests/benchmarks/evaluations.py [BACKEND ...]
"""

import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from evolog.engine.tasks.contract import Host, Trial
from evolog.engine.tasks.evaluators import open_evaluator
from evolog.engine.tasks.loading import load_task

COUNT = 300
PROGRAM = """\
import numpy as np


def solve():
    x = np.linspace(0, 1, 50)
    weight = 0.5
    y = np.sin(weight * x)
    return float(y.sum())
"""
EVALUATOR = """\
import importlib.util


def evaluate(path):
    spec = importlib.util.spec_from_file_location("program", path)
    program = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    return {"combined_score": program.solve()}
"""
TASKS = {
    "native": {"task.toml": 'entry = "solve"', "program.py": PROGRAM, "checker.py": "def check(x):\n    return x\n"},
    "OpenEvolve": {"initial_program.py": PROGRAM, "evaluator.py": EVALUATOR},
}
TASKS["OpenEvolve, 200 MB"] = TASKS["OpenEvolve"] | {f"data/{i // 50}/{i}.txt": f"{i:9} " * 4000 for i in range(5000)}


def used():
    """Processor seconds and page faults of this process and of all that it has waited for."""
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(u.ru_utime + u.ru_stime for u in usages), sum(u.ru_minflt for u in usages)


async def session(loaded, backend, count):
    async def work(evaluator):
        for seed in range(count // 2):
            assert (await evaluator.evaluate(Trial(PROGRAM, seed))).status == "scored"

    before = used()
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, Host(sys.executable, backend)) as evaluator:
        start = time.perf_counter()
        await asyncio.gather(work(evaluator), work(evaluator))
        seconds = time.perf_counter() - start
    return [seconds, *(after - earlier for after, earlier in zip(used(), before, strict=True))]


async def measure(loaded, backend):
    """The difference between a long session and a short one leaves out the start."""
    short, long = await session(loaded, backend, 2), await session(loaded, backend, COUNT + 2)
    seconds, cpu, faults = ((b - a) / COUNT for a, b in zip(short, long, strict=True))
    return 1 / seconds, 1000 * cpu, faults


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        tasks = {}
        for name, files in TASKS.items():
            (folder := Path(scratch, name)).mkdir()
            for file, text in files.items():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text(text)
            tasks[name] = load_task(str(folder))
        keys = [(name, backend) for name in tasks for backend in sys.argv[1:] or ["bubblewrap", "landlock"]]
        rounds = [{key: await measure(tasks[key[0]], key[1]) for key in keys} for _ in range(3)]
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    print("| Format | Back end | Evaluations a second | Processor time | Page faults |\n|---|---|---|---|---|")
    for key in keys:
        medians = map(statistics.median, zip(*(rows[key] for rows in rounds), strict=True))
        print("| {} | {} | {:.0f} | {:.1f} ms | {:.0f} |".format(*key, *medians))


if __name__ == "__main__":
    asyncio.run(main())
