"""The TUI on a long run, and what watching costs.

    python tests/benchmarks/tui.py [--folder DIR] [size] [link] [engine]

It drives the real `evolog watch` on a pseudo-terminal of 160x48. `size` compares simulated runs of 100 and 100,000
candidates, whose logs are kept in DIR. `link` counts the bytes sent, and `engine` runs circle26 with and without a
watcher. Times are medians, by the clock and, since a busy machine disturbs that, of the TUI's processor time.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import random
import re
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.loop.replay import catch_up, replay
from evolog.engine.loop.snapshots import Snapshots
from evolog.engine.models.model import Reply
from evolog.eventlog.reader import Log
from evolog.eventlog.writer import Writer
from support.runs import column, spawn, until
from support.simulation import Simulation
from support.terminal import Terminal

SMALL, LARGE, SIZE = 100, 100_000, (160, 48)
KEYS = {
    "Change the screen": ("L2341", "2341" * 2),
    "Overview: change the axis": ("1", "xxxx"),
    "Tree: move": ("2", "kkkjjj"),
    "Tree: jump to parent or best": ("2", "ppbppb"),
    "Candidate: next tab": ("3", "]]]]]"),
    "Events: move": ("4", "kkkkk"),
    "First step back from the end, until done": ("1L", "<"),
    "Step by event": ("1", ",,,,.."),
    "Step by candidate": ("1", "<<<<>>"),
    "Step by candidate, in the Tree": ("2", "<<<<>>"),
    "Step by improvement": ("1", "{{}{}"),
    "Leap a tenth of the run, until done": ("1", "((()"),
    "The same, until the panes follow": ("1", [0.9, 0.2, 0.7, 0.1, 0.5]),
}


def world(latency=0):
    """Every twentieth candidate is a new best, and a child of the last."""
    counter, rng = itertools.count(1), random.Random(0)

    async def respond(model, request):
        await asyncio.sleep(latency)
        number = next(counter)
        return Reply(f"Try {number}.\n```python\nx = {number}\n```", input_tokens=500, output_tokens=50, cost=0.001)

    def score(trial):
        number = int(trial.code.split()[-1])
        return number if number % 20 == 0 else None if number % 7 == 0 else (number - 21) * rng.uniform(0.5, 1)

    return Simulation(score, respond, initial="x = 0\n")


def prepared(folder, candidates):
    """A kept log gets its snapshots again, as the engine would take them, if the engine's code has changed since."""
    db = folder / f"{candidates}.db"
    if not db.exists():
        world().run(db, budget=candidates)
    with Writer(db) as log:
        catch_up(log, Snapshots(log, log.find_run()))
    return db


@contextmanager
def watcher(db):
    with Terminal("watch", "--db", db, size=SIZE) as terminal:
        terminal.expect("Improvements")
        yield terminal


def settle(terminal):
    """The clock and the TUI's processor time at the last byte that it sends before it rests."""
    last, cpu = (time.perf_counter(), terminal.cpu_seconds), -1
    while True:
        if terminal.read(0.15):
            last = time.perf_counter(), terminal.cpu_seconds
        elif terminal.cpu_seconds - cpu < 0.003 and _state(terminal) == "S":
            return last
        else:
            cpu = terminal.cpu_seconds


def _state(terminal):
    return Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(") ")[2][0]


def size(folder):
    logs = {each: prepared(folder, each) for each in (SMALL, LARGE)}
    with Log(logs[LARGE]) as log:
        run = replay(log, log.find_run()).run
        print(f"{len(run.candidates):,} candidates, {run.events:,} events, best lineage {run.best.depth:,} deep")
    lasts = {count: column(db, "SELECT max(seq) FROM events")[0] for count, db in logs.items()}
    times = defaultdict(lambda: defaultdict(list))
    for _, (count, db) in itertools.product(range(9), logs.items()):
        began = time.perf_counter()
        with watcher(db) as terminal:
            terminal.expect(f"Try {count}.")  # The latest improvement.
            times["First useful screen"][count].append((time.perf_counter() - began, terminal.cpu_seconds))
    with ExitStack() as stack:
        terminals = {count: stack.enter_context(watcher(db)) for count, db in logs.items()}
        for _, (name, (setup, keys)), (count, terminal) in itertools.product(range(3), KEYS.items(), terminals.items()):
            terminal.type(setup)
            settle(terminal)
            for key in keys:
                if isinstance(key, float):
                    terminal.type(f"t{int(key * lasts[count])}")
                    settle(terminal)
                    terminal.pass_over()
                began, cpu = time.perf_counter(), terminal.cpu_seconds
                terminal.type(key if isinstance(key, str) else "\r")
                if isinstance(key, float):
                    terminal.expect(f"/{lasts[count]} ")  # The timeline, which is the screen's last row but one.
                    shown = time.perf_counter() - began, terminal.cpu_seconds - cpu
                    times["Go to an event by its number"][count].append(shown)
                painted, spent = settle(terminal)
                times[name][count].append((painted - began, spent - cpu))
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{terminals[LARGE].process.pid}/status").read_text())[1]
    print("\n| Milliseconds | 100 | 100,000 | Ratio | CPU, 100 | CPU, 100,000 | Ratio |\n|" + "---|" * 7)
    for name, found in times.items():
        medians = [[1000 * statistics.median(each[kind] for each in found[count]) for count in logs] for kind in (0, 1)]
        print(
            f"| {name} |" + "".join(f" {small:.0f} | {large:.0f} | {large / small:.1f} |" for small, large in medians)
        )
    print(f"\nPeak memory on the large run, after all of that: {int(peak) / 1024:.0f} MB")


@contextmanager
def simulated(db, latency, **settings):
    engine = multiprocessing.Process(target=lambda: world(latency).run(db, budget=10**7, **settings))
    engine.start()
    try:
        until(lambda: column(db, "SELECT count(*) FROM improvements")[0])
        yield
    finally:
        engine.kill()
        engine.join()


def listen(terminal, seconds):
    """Bytes a second, and the share of a core that the TUI takes."""
    sent, cpu, began = len(terminal.output), terminal.cpu_seconds, time.monotonic()
    while time.monotonic() < began + seconds:
        terminal.read(0.1)
    return (len(terminal.output) - sent) / seconds, (terminal.cpu_seconds - cpu) / seconds


def link(folder):
    def report(name, terminal, keys=""):
        terminal.type(keys)
        listen(terminal, 2)
        rate, share = listen(terminal, 6)
        print(f"| {name} | {rate / 1000:.2f} | {share:.1%} |")

    print("\n| Screen | KB a second | Share of a core |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        with watcher(prepared(folder, SMALL)) as terminal:
            report("Idle, a finished run", terminal)
        with simulated(db := Path(scratch, "waiting.db"), 3600, workers=16), watcher(db) as terminal:
            report("Idle, 16 calls waiting for a model", terminal)
        with simulated(db := Path(scratch, "busy.db"), 0.04, workers=4), watcher(db) as terminal:
            for name, keys in (("overview", "1"), ("tree, following", "2f"), ("candidate", "3"), ("events", "4")):
                report(f"Busy, up to 100 candidates a second: {name}", terminal, keys)


def engine(folder):
    """One run, whose watcher is frozen and thawed by turns, since two runs differ by more than watching costs."""
    rates, shares = defaultdict(list), []
    with tempfile.TemporaryDirectory() as scratch:
        db = Path(scratch, "evolog.db")
        running = spawn("run", "circle26", "--max-time", "5m", "--seed", "1", db=db)
        until(lambda: column(db, "SELECT count(*) FROM improvements")[0])
        with watcher(db) as terminal:
            for watched in (False, True, True, False) * 6:
                terminal.process.send_signal(signal.SIGCONT if watched else signal.SIGSTOP)
                start, began = column(db, "SELECT candidates FROM runs")[0], time.monotonic()
                shares += [listen(terminal, 2)[1]] * watched
                rates[watched].append(
                    (column(db, "SELECT candidates FROM runs")[0] - start) / (time.monotonic() - began)
                )
        running.terminate()
        running.communicate()
    alone, seen = (statistics.median(rates[each]) for each in (False, True))
    print(f"\nCandidates a second: {alone:.1f} alone, {seen:.1f} watched, slower by {1 - seen / alone:.1%}.")
    print(f"The TUI took {statistics.median(shares):.1%} of a core.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "evolog-tui-benchmark"))
    parser.add_argument("parts", nargs="*", default=["size", "link", "engine"])
    given = parser.parse_args()
    os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = str(given.folder)
    for part in given.parts:
        {"size": size, "link": link, "engine": engine}[part](given.folder)
