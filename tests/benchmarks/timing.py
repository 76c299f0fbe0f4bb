"""How often `evolog optimize` is right about small gains: real runs and real timings, with a scripted model.

    python tests/benchmarks/timing.py [--edits 200] [--trials 20] [--machine idle|busy]

Each part runs on the idle machine, and again beside a process that keeps a core busy.
"""

import argparse
import asyncio
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog import History
from evolog.analysis.speedups import speedup
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import Host
from evolog.engine.tasks.repository.loading import load_repository
from evolog.eventlog.events import BestChanged, EvaluationFinished
from support.model_server import ModelServer

BENCH = [sys.executable, "-S", "bench.py"]
EDITS_A_RUN = 25


def program(rounds, label=0):
    return f"def work():\n    # {label}\n    for i in range({rounds}):\n        i * i\n    return 0\n"


def write_repository(folder, rounds):
    folder.mkdir(exist_ok=True)
    (folder / "lib.py").write_text(program(rounds))
    (folder / "bench.py").write_text("from lib import work\n\nprint(work())\n")


def cpu_seconds(folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([BENCH[0], "-B", *BENCH[1:]], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def calibrate(root):
    """The rounds that take a second, and the rounds that starting the process is worth."""
    write_repository(root / "empty", 0)
    write_repository(root / "full", 2_000_000)
    times = [(cpu_seconds(root / "empty"), cpu_seconds(root / "full")) for _ in range(15)]
    start, full = (median(column) for column in zip(*times, strict=True))
    return 2_000_000 / (full - start), 2_000_000 * start / (full - start)


class Runs:
    """Runs on one repository. They share a sandbox and the initial program's evaluations, to save time."""

    def __init__(self, root, rounds):
        write_repository(folder := root / str(rounds), rounds)
        self.db, self.labels, self.initial = folder.with_suffix(".db"), itertools.count(1), []
        self.loaded = load_repository(folder, {"targets": ["lib.py::work"], "bench": "python -S bench.py"})

    async def many(self, runs, edits, rounds):
        """For each run: its summary, the candidates that were confirmed, and the pairs spent on each candidate."""
        host = Host(sys.executable)
        async with launch.open_evaluator(self.loaded.task, self.loaded.contents.__getitem__, host) as self.evaluator:
            self.sandbox, self.pairs = self.evaluator.sandbox, []
            with ModelServer(lambda _: f"```python\n{program(rounds, next(self.labels))}```") as server:
                return [await self._run(edits, server.url) for _ in range(runs)]

    async def _run(self, edits, url):
        self.replayed = list(self.initial)
        given = {
            "models": ["scripted"],
            "model.base_url": url,
            "budget": edits,
            "workers": 1,
            "search": "greedy",
            "genes": "off",
        }
        async with launch.start(
            self.loaded, given, db=self.db, outside=launch.Outside(open_evaluator=self._open)
        ) as engine:
            name = (await engine.run()).name
        with History(self.db) as history:
            summary, events = history.summary(name), [record.event for record in history.events(name)]
        confirmed = {event.candidate for event in events if isinstance(event, BestChanged)} - {0, None}
        pairs = dict.fromkeys(range(edits + 1), 0)
        for event in (event for event in events if isinstance(event, EvaluationFinished)):
            assert event.status == "scored", event
            pairs[event.candidate] += len(event.pairs)
            self.pairs += event.pairs if event.candidate else ()
        return summary, confirmed, list(pairs.values())[1:]

    @asynccontextmanager
    async def _open(self, *_):
        yield self

    async def evaluate(self, trial):
        is_initial = trial.code.encode() == self.loaded.contents[self.loaded.task.initial]
        if is_initial and self.replayed:
            return self.replayed.pop(0)
        outcome = await self.evaluator.evaluate(trial)
        self.initial += [outcome] * is_initial
        return outcome


@contextmanager
def busy_core(is_busy):
    process = subprocess.Popen([sys.executable, "-c", "while True: pass" if is_busy else ""])
    try:
        yield
    finally:
        process.kill()
        process.wait()


async def measure(root, options, rate, start):
    short, long = round(options.short / 1000 * rate - start), round(0.1 * rate - start)
    if options.edits:
        count = -(-options.edits // EDITS_A_RUN)
        runs = await Runs(root, short).many(count, options.edits // count, short)
        pairs = [each for *_, spent in runs for each in spent]
        print(
            f"  {len(pairs)} edits that change nothing ({options.short:g} ms): "
            f"{sum(len(run[1]) for run in runs)} confirmed, "
            f"{sum(run[0].best_candidate != 0 for run in runs)} survived the ending, "
            f"{sum(pairs) / len(pairs):.1f} pairs each"
        )
    if options.trials:
        repository = Runs(root, long)
        runs = await repository.many(options.trials, 1, round((long + start) / 1.05 - start))
        found = [run[0].speedup for run in runs if run[0].best_candidate]
        print(
            f"  a true gain of 5% (100 ms): {sum(bool(run[1]) for run in runs)} of {len(runs)} confirmed, "
            f"{len(found)} kept by the ending, median {median([each.estimate for each in found] or [1]):.3f}x, "
            f"{sum(each.low <= 1.05 <= each.high for each in found)} intervals hold 1.05"
        )
        print(f"    All its {len(repository.pairs)} pairs together give {speedup(repository.pairs):.3f}x.")
        print(f"    {repository.initial[0].warnings['resolution']}")
        [(_, _, pairs)] = await repository.many(1, options.trials, round((long + start) * 1.5 - start))
        print(
            f"  {len(pairs)} candidates that take 1.5 times as long: "
            f"at most {max(pairs)} pairs, {sum(pairs) / len(pairs):.1f} on average"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=200, help="that change nothing")
    parser.add_argument("--short", type=float, default=20, help="milliseconds of the benchmark for those edits")
    parser.add_argument("--trials", type=int, default=20, help="of a true gain, and of a slower candidate")
    parser.add_argument("--machine", choices=["idle", "busy"])
    options = parser.parse_args()
    for machine in [options.machine] if options.machine else ["idle", "busy"]:
        with tempfile.TemporaryDirectory() as folder:
            began, (rate, start) = time.monotonic(), calibrate(Path(folder))
            print(f"{machine}:")
            with busy_core(machine == "busy"):
                asyncio.run(measure(Path(folder), options, rate, start))
            print(f"  {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
