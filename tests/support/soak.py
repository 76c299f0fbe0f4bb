"""Four engines on one log, under every policy, while everything that can go wrong does."""

import itertools
import random
import re
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from evolog.engine.policies.registry import ALLOCATORS, SEARCH_METHODS
from support.model_server import HANG_UP, ModelServer, Response, completion, failure
from support.processes import descendants, processes
from support.runs import assert_sound, column, evolog, make_task, reply, rows, spawn, until
from support.tasks import write
from support.terminal import Terminal

ENGINES = 4
KILLS_A_RUN = 4
GENE_MODES = ("evolve", "use", "off")
CHECKER = (
    "def check(answer, case):\n    return {'score': answer * (1 + case / 100), 'metrics': {'size': abs(answer)}}\n"
)
NOISY_CHECKER = "import os\ndef check(answer, case):\n    return answer + os.urandom(1)[0] / 256\n"
AGENT = """
import json, os, subprocess, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
answer = urllib.request.urlopen(urllib.request.Request(url, body, headers))
text = json.load(answer)["choices"][0]["message"]["content"]
open("program.py", "w").write(text.partition("```python\\n")[2].partition("```")[0])
subprocess.run(["evolog-try"])
"""
KINDS = ("plain", "noisy", "tuned", "repository", "agent", "objectives", "planned")
"""Their number shares no factor with that of the search methods, so that all pairs come up."""
TOML = "cases = 16\n[limits]\nseconds = 1\nmemory_mb = 200\n"
BAD_PROGRAMS = (
    "while True: pass",
    "import os; os._exit(3)",
    "import ctypes; ctypes.string_at(0)",
    "hoard = [b'x' * 10**7 for _ in range(100)]",
    "print('x' * 10**6)",
    "import subprocess; subprocess.Popen(['sleep', '300'], start_new_session=True)",
)


def unreliable_model(seed):
    """Each reply bears a serial number, by which the log can be checked against what was really sent."""
    rng, serials = random.Random(seed), itertools.count()

    def respond(request):
        time.sleep(rng.uniform(0, 0.03))
        plan, draw = f"Serial {next(serials)}.", rng.random()
        if draw < 0.06:
            broken = Response(200, iter([b'{"choices": [{"message": {"content": "cut']))
            return rng.choice([HANG_UP, broken, failure(503, "Down."), failure(429, "Wait.", {"Retry-After": "0.1"})])
        if draw < 0.12:
            return rng.choice(
                [f"{plan} Prose.", completion(reply(9, plan=plan), finish="length"), reply(1.0, plan=plan)]
            )
        if draw < 0.22:
            return rng.choice([reply("1 / 0", plan=plan), reply("float('nan')", f"# {plan}\n", plan)])
        before = rng.choice(BAD_PROGRAMS) + "\n" if draw < 0.26 else ""
        return reply(round(rng.gauss(1, 1), 4), before, plan)

    return respond


def commands(folder):
    """How each kind of run starts."""
    task = make_task(folder / "task", checker=CHECKER, toml=TOML)
    noisy = make_task(folder / "noisy", checker=NOISY_CHECKER, toml=TOML)
    write(folder, {"agent.py": AGENT, "repo/lib.py": "def solve():\n    return 1.0\n", "repo/bench.py": "import lib\n"})
    timed = ("--edit", "lib.py", "--bench", "python -S bench.py", "--set", "task.seconds=2")
    return {
        "plain": ("run", task, "--tune", "off"),
        "noisy": ("run", noisy),
        "tuned": ("run", task, "--tune", "on"),
        "repository": ("optimize", folder / "repo", *timed),
        "agent": ("run", task, "--agent", f"command:python {folder / 'agent.py'}"),
        "objectives": ("run", task, "--objective", "size:min", "--require", "size<=3"),
        "planned": ("run", task, "--planner", "m"),
    }


@dataclass
class Soak:
    folder: Path
    kills: int
    seed: int = 0
    tally: Counter = field(default_factory=Counter)
    witnessed: dict = field(default_factory=dict)
    """The hash of each event, as seen just after the fault that followed it."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self):
        self.db, self.commands = self.folder / "evolog.db", commands(self.folder)
        policies = (itertools.cycle(names) for names in (SEARCH_METHODS, ALLOCATORS, GENE_MODES, (1, 1, 1, 2)))
        plans = list(itertools.islice(enumerate(zip(*policies, strict=True)), len(self.shares)))
        with ModelServer(unreliable_model(self.seed)) as self.server, ThreadPoolExecutor(ENGINES) as pool:
            runs = [pool.submit(self.torment, plan) for plan in plans]
            until(lambda: column(self.db, "SELECT run FROM runs"))
            with Terminal("watch", "--db", self.db) as tui:
                while not all(run.done() for run in runs):
                    tui.read(0.1)
                assert tui.process.poll() is None, tui.output[-3000:]
            for run in runs:
                run.result()
        self.check()
        return self.tally

    @property
    def shares(self):
        """The kills of each run. Every search method gets a run, however few they are."""
        runs = max(len(SEARCH_METHODS), self.kills // KILLS_A_RUN)
        return [len(range(number, self.kills, runs)) for number in range(runs)]

    def torment(self, plan):
        number, (search, allocator, genes, proposals) = plan
        # Each round of the methods meets the other policies one step on, so that all pairs come up.
        rounds = number // len(SEARCH_METHODS)
        genes = GENE_MODES[(GENE_MODES.index(genes) + rounds) % len(GENE_MODES)]
        rng, name = random.Random(f"{self.seed} {number}"), f"run-{number}"
        command = (
            *self.commands[KINDS[number % len(KINDS)]],
            *("--name", name, "--search", search, "--allocator", allocator, "--genes", genes),
            *("--model", "m", "--base-url", self.server.url, "--workers", 2, "--budget", 10**6),
            *("--seed", number, "--set", f"proposals={proposals}"),
        )
        for _ in range(self.shares[number]):
            self.kill(spawn(*command, db=self.db), name, rng)
            command = ("resume", name, "--budget", 10**6)
        if number % 4 == 0:
            self.starve(spawn(*command, db=self.db), name, rng)
        (proposed,) = column(self.db, "SELECT candidates FROM runs WHERE run = ?", name)
        evolog("resume", name, "--budget", proposed + 2, db=self.db)

    def await_moment(self, engine, name, rng):
        count = """
            SELECT count(*) FROM events WHERE run = ?1 AND seq > (SELECT max(seq) FROM events
                WHERE run = ?1 AND type = 'engine_started' AND json_extract(data, '$.pid') = ?2)"""
        events = rng.randint(1, 80)
        until(lambda: engine.poll() is not None or column(self.db, count, name, engine.pid)[0] >= events, 200)
        time.sleep(rng.uniform(0, 0.02))

    def kill(self, engine, name, rng):
        self.await_moment(engine, name, rng)
        family = descendants(engine.pid)
        engine.kill()
        _, errors = engine.communicate()
        assert engine.returncode == -9, errors
        until(lambda: not family & processes().keys())
        self.witness("kills", name)

    def starve(self, engine, name, rng):
        """From some moment on, every write to a file fails, as on a full disk."""
        self.await_moment(engine, name, rng)
        resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, (0, 0))
        _, errors = engine.communicate(timeout=200)
        # The limit also holds for the files in memory that carry a job to the sandbox, which may meet it first.
        explained = "Free some disk space" in errors or "File too large" in errors
        assert (engine.returncode, explained, "Traceback" in errors) == (1, True, False), errors
        self.witness("full disks", name)

    def witness(self, fault, name):
        seen = rows(self.db, "SELECT seq, hash FROM events WHERE run = ?", name)
        with self.lock:
            self.tally[fault] += 1
            for seq, hash_ in seen:
                assert self.witnessed.setdefault(seq, hash_) == hash_

    def check(self):
        db = self.db
        assert self.witnessed.items() <= dict(rows(db, "SELECT seq, hash FROM events")).items(), "an event was lost"
        assert set(column(db, "SELECT status FROM runs")) == {"finished"}
        assert column(db, "SELECT candidate FROM candidates WHERE status = 'pending'") == []
        serials = [re.match(r"Serial (\d+)", text)[1] for text in column(db, "SELECT reply FROM model_calls")]
        assert len(serials) == len(set(serials)), "a reply was recorded twice"
        bought_twice = """
            SELECT run, candidate FROM model_calls AS calls
            WHERE purpose IN ('draft', 'improve', 'debug', 'crossover') GROUP BY run, candidate
            HAVING count(*) > (SELECT json_extract(data, '$.settings.proposals') FROM events
                WHERE run = calls.run AND type = 'run_started')"""
        evaluated_twice = """
            SELECT run, candidate FROM evaluations WHERE kind = 'full' AND reason NOT IN ('re-check', 'confirmation')
            GROUP BY run, candidate HAVING count(*) > 1"""
        assert rows(db, bought_twice) == rows(db, evaluated_twice) == []
        assert_sound(db)
        for table in ("runs", "candidates", "events"):
            self.tally[table] = column(db, f"SELECT count(*) FROM {table}")[0]
        self.tally["outages"] = column(db, "SELECT count(*) FROM events WHERE type = 'call_delayed'")[0]
