"""A scripted model that makes one mistake at a rate that its guidance can change."""

import json
import random
import re
from contextlib import suppress

from evolog.engine.exchange.genes.importing import import_assets
from evolog.engine.models.model import Reply, Terms
from evolog.engine.policies.genes.library import Library
from evolog.engine.reports.gene_library import overviews
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.events import GeneValidated
from evolog.eventlog.reader import Log
from support.simulation import Simulation, finish

WARNING = "dividing by an empty total"
LESSON = f"KEYWORDS: packing, shelves\nSUMMARY: Guard every division.\nSTEP: Check the total first.\nAVOID: {WARNING}"
BOXES = {"name": "boxes", "description": "Find a good packing of boxes."}
CRATES = {"name": "crates", "fingerprint": "crates", "description": "Crates need a tight packing too."}
POEMS = {"name": "poems", "fingerprint": "poems", "description": "Write a sonnet."}
PRICE = 0.01


def is_gene_question(request):
    return request.system.startswith("You write strategy genes")


def world(seed=0, unwarned=0.8, warned=0.0, task=BOXES, lesson=LESSON, improves=0.3, **fields):
    """The rates are those of the mistake. `lesson` is the model's gene, or a function that gives the next one."""
    rng = random.Random(seed)

    def respond(model, request):
        if is_gene_question(request):
            return Reply(lesson(request) if callable(lesson) else lesson, cost=PRICE)
        parent = re.search(r"x = (\S+)", request.user.partition("## Current program")[2])
        value = float(parent[1] if parent else 1) + rng.random() - (1 - improves)
        mistake = rng.random() < (warned if WARNING in request.system else unwarned)
        return Reply(f"A plan.\n```python\nx = {value}\n{'y = x / 0' * mistake}\n```", cost=PRICE)

    return Simulation(score, respond, task=task, terms=Terms(1, 1), **fields)


def score(trial):
    if "/ 0" in trial.code:
        trace = f'Traceback:\n  File "program.py", line {len(trial.code)}\nZeroDivisionError: float division by zero'
        return Outcome("crashed", feedback=trace)
    return float(trial.code.split()[2])


class _Decided(Exception):
    pass


def until_first_verdict(world, db, seed):
    """An evolving run with the default settings, cut short once it has judged a gene."""

    def observe(run, records):
        if any(isinstance(record.event, GeneValidated) for record in records):
            raise _Decided

    given = {"models": ["scripted"], "genes": "evolve", "workers": 1, "seed": seed}
    with suppress(_Decided):
        finish(launch.start(world.loaded, given, db=db, outside=world.outside), observe)


def asset(id="gene_guard", signals=("packing",), strategy=(f"AVOID: {WARNING}",), **fields):
    return {"type": "Gene", "id": id, "signals_match": list(signals), "strategy": list(strategy), **fields}


def stock(db, *assets):
    path = db.with_name("stock.json")
    path.write_text(json.dumps(assets or [asset()]))
    return import_assets(path, db).genes


def catalog(db):
    with Log(db) as log:
        return overviews(Library(log).catch_up(log))
