"""Capped runs against a provider that keeps its own bill, each ended in some way and then resumed.

Engines are real processes with the real clients, log and signal handlers. Only the evaluation is simulated.
"""

import multiprocessing
import os
import random
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from evolog.engine.api import History
from evolog.engine.errors import InputError
from evolog.engine.models.providers import connect
from evolog.engine.runs import control, launch
from evolog.tui.cli.foreground import run_engine
from support.billing import EVENTS, INPUT_PRICE, OUTPUT_PRICE, BillingServer
from support.runs import assert_sound, column, program, until
from support.simulation import Simulation

ENDINGS = ("cap", "stop", "stop twice", "SIGINT", "SIGINT twice", "SIGTERM", "SIGKILL", "max_time", "target")
GRACEFUL = {"cap", "stop", "SIGINT", "SIGTERM", "max_time", "target"}
TIMEOUT = 1.0

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "evolog.engine.models.remote", "genai_prices.data"])


def _engine(db, given, environment):
    os.environ.update(environment)
    world = Simulation(lambda trial: float(re.search(r"return (\S+)", trial.code)[1]), initial=program(1.0))
    outside = replace(world.outside, connect=connect)
    if db.exists():
        launching = launch.resume(None, given, db=db, changed_task="keep", outside=outside)
    else:
        launching = launch.start(world.loaded, given, db=db, outside=outside)
    run_engine(launching, lambda engine: engine.log.connection.execute("PRAGMA synchronous = OFF"))


def _start(db, given):
    environment = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
    process = _PROCESSES.Process(target=_engine, args=(db, given, environment))
    process.start()
    return process


def _end(process, db, ending):
    for _ in range(2 if ending.endswith("twice") else 1):
        with suppress(InputError, ProcessLookupError):  # the run may have ended by itself
            if ending.startswith("stop"):
                control.stop(db, None)
            elif ending.startswith("SIG") and process.is_alive():
                os.kill(process.pid, getattr(signal, ending.split()[0]))
                time.sleep(0.01)


def soak_run(folder, seed):
    """One run. Raises AssertionError if the bill passes the cap or the run's total, and returns what it met."""
    rng, db, ending = random.Random(seed), folder / f"{seed}.db", ENDINGS[seed % len(ENDINGS)]
    api, cap = rng.choice(list(EVENTS)), rng.choice([0.05, 0.5, 3.0, 10.0])
    with BillingServer(seed, timeout=TIMEOUT) as server:
        options = {"base_url": server.url, "input_price": INPUT_PRICE, "output_price": OUTPUT_PRICE, "timeout": TIMEOUT}
        options |= {"api": api} | ({"max_tokens": 30_000} if rng.random() < 0.2 else {})
        given = {f"model.{name}": value for name, value in options.items()}
        given["models"] = ["anthropic/claude-sonnet-5-6" if api == "messages" else "openai/gpt-6.2-sol"]
        given |= {"max_cost": cap, "budget": 30, "seed": seed, "workers": 2, "model_calls": rng.choice([1, 2, 8])}
        given |= {"search": "best-of-n", "allocator": "full", "genes": "off"}
        given |= {"max_time": {"max_time": 0.6}, "target": {"target": 4}}.get(ending, {})

        def check():
            with History(db) as history:
                summary = history.summary()
            assert server.bill <= cap, f"seed {seed}: the bill of ${server.bill} is past the cap of ${cap}"
            assert summary.cost >= server.bill - 1e-9, f"seed {seed}: ${summary.cost} is under ${server.bill}"
            assert summary.cost <= cap + 1e-9, f"seed {seed}: the total of ${summary.cost} is past the cap"
            return summary

        process, moment = _start(db, given), rng.randint(1, 5)
        until(lambda: len(server.requests) >= moment or not process.is_alive())
        _end(process, db, ending)
        process.join()
        assert process.exitcode == 0 or ending.startswith("SIG"), f"seed {seed}: exit status {process.exitcode}"
        check()
        outcomes = column(db, "SELECT outcome FROM charges")
        assert ending not in GRACEFUL or "abandoned" not in outcomes, f"seed {seed}: {ending} left a paid call behind"

        process = _start(db, {"max_time": None, "target": None})
        process.join()
        assert process.exitcode == 0, f"seed {seed}: resuming exited with {process.exitcode}"
        summary = check()
    assert abs(column(db, "SELECT total(cost) FROM charges")[0] - summary.cost) < 1e-9
    assert_sound(db)
    tally = Counter(f"attempts: {outcome}" for outcome in column(db, "SELECT outcome FROM charges"))
    tally.update(f"server: {trouble}" for trouble in server.troubles if trouble)
    tally.update({f"ended by {ending}": 1, f"api: {api}": 1, f"status: {summary.status}": 1, "runs": 1})
    tally.update({"dollars billed": server.bill, "dollars counted": summary.cost, "dollars of caps": cap})
    return tally
