"""Scripted worlds for search methods. A program is one line, `x = NUMBER`."""

import random
import re
from random import Random

from evolog.engine.loop.replay import replay
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.events import CandidateChosen
from evolog.eventlog.reader import Log
from support.simulation import Simulation

METHODS = [name for name in SEARCH_METHODS if name != "independent"]
"""Every method that searches. The baseline never builds on anything."""
PROSE = "I have thought about it, and have nothing to add."


def value_of(code):
    return float(re.search(r"^x = \(?(-?[\d.]+(?:e[-+]?\d+)?)", code, re.M)[1])


def parent_of(request):
    """The current program's number, or None in a draft."""
    _, found, rest = request.user.partition("## Current program")
    return value_of(rest) if found else None


def wants_program(request):
    return "Say your plan in one or two sentences." in request.user


def answer(x, plan="A plan.", more=""):
    return f"{plan}\n```python\nx = {x!r}\n{more}```\n"


def wanderer(rng=None):
    """A model that moves `x` a little, and answers any other question in prose.

    Without a generator of its own, its reply depends only on the prompt.
    """

    def respond(model, request):
        luck = rng or Random(request.system + request.user)
        if not wants_program(request) or luck.random() < 0.08:
            return PROSE
        step = luck.gauss(0.1, 1)
        return answer((parent_of(request) or 0) + step, f"Move by {step:.4f}.", "# filler\n" * luck.randrange(4))

    return respond


def recital(*values):
    """A model that gives these programs in turn, with the plans `Plan 1.`, `Plan 2.` and so on. None is prose."""
    script = enumerate(values, 1)

    def respond(model, request):
        number, value = next(script)
        return PROSE if value is None else answer(value, f"Plan {number}.")

    return respond


def unless_negative(trial):
    x = value_of(trial.code)
    return Outcome("crashed", feedback=f"Cannot take the root of {x}.") if x < 0 else x


def rough(trial):
    """The score is `x`, but about one program in six crashes."""
    return None if Random(trial.code).random() < 0.17 and trial.code != "x = 1.0\n" else value_of(trial.code)


def call_here(code, function, args, seed):
    """A policy's script, in this process: these worlds only ever run evolog's own."""
    random.seed(seed)
    names = {}
    exec(code, names)
    return names[function](*args), ""


def world(score=rough, respond=None, **fields):
    return Simulation(score, respond or wanderer(), call_here, **fields)


def choices(db, run):
    with Log(db) as log:
        return [record.event.choice for record in log.records(run, types=(CandidateChosen.type,))]


def method_of(db, run):
    """The search method as the run left it."""
    with Log(db) as log:
        return replay(log, run).policies["search"]
