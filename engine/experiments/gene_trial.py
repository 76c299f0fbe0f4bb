"""`genes trial`: an ordinary run for each task, whose candidates differ only in the form of their guidance."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.writer import Writer
from ..config import configure
from ..config.overrides import Overrides, split_task
from ..errors import InputError, unknown
from ..loop.engine import Engine
from ..loop.replay import replay
from ..policies.genes import cycle, validation
from ..policies.genes.evidence import VALID, Estimate, effect, rate, tally, with_batch
from ..policies.genes.experiment import WITH, WITHOUT
from ..policies.genes.library import library_of
from ..policies.genes.policy import Genes
from ..prompts.calls import require_prices
from ..runs import launch
from ..settings import Settings
from ..tasks.contract import LoadedTask
from .studies.estimate import BYTES_PER_TOKEN, guess_tokens, price_of
from .studies.models import terms_of

CONDITIONS = (WITHOUT, WITH, "warnings", "prose", "document")
_PLAIN_RUN = {"genes": "use", "search": "best-of-n", "allocator": "full", "analyze": False, "proposals": 1}
"""Whatever the task's own settings are, no policy adds a call or leaves a candidate unevaluated."""


class Forecast(msgspec.Struct):
    """Calls are exact. Tokens and cost are rough, and leave out a model's reasoning."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0


class Condition(msgspec.Struct):
    condition: str
    candidates: int
    valid: int
    pass_rate: Estimate | None
    change: Estimate | None
    """Against no guidance."""


class Comparison(msgspec.Struct):
    gene: str
    runs: list[str]
    conditions: list[Condition]
    verdict: str
    standing: str
    model_calls: int
    cost: float | None


@dataclass
class Plan:
    gene: str
    texts: dict[str, str]
    """The guidance of each condition."""
    tasks: list[LoadedTask]
    rounds: int
    given: Overrides
    outside: launch.Outside = launch.REAL

    @property
    def budget(self) -> int:
        return self.rounds * len(self.texts)

    def settings(self, task: LoadedTask) -> Settings:
        settings = configure.for_new_run(task.settings, split_task(self.given)[1])[0]
        if not settings.prompted:
            raise InputError("Only a language model reads a gene. Name one with --model.")
        return settings


def conditions_for(log: Log, gene: str, wanted: Sequence[str], document: str) -> tuple[dict[str, str], list[str]]:
    """The guidance of each condition, and notes on those that cannot be had."""
    library = library_of(log)
    its = library.catalog.genes[gene]
    forms = ("", its.block(), its.warnings_alone(), its.prose(), document or library.document(gene))
    texts = dict(zip(CONDITIONS, forms, strict=True))
    asked = [word for each in wanted for word in each.lower().replace(",", " ").split()]
    if unknown_names := [name for name in asked if name not in texts]:
        raise unknown("condition", unknown_names[0], CONDITIONS)
    lacking = {"warnings": "The gene has no AVOID line", "document": "The gene has no document (give --document)"}
    kept = [name for name in CONDITIONS if name in (WITHOUT, *(asked or CONDITIONS))]
    notes = [f"{lacking[name]}, so the condition '{name}' is left out." for name in kept[1:] if not texts[name]]
    texts = {name: texts[name] for name in kept if texts[name] or name == WITHOUT}
    if len(texts) < 2:
        raise InputError(" ".join((*notes, "There is nothing to compare with no guidance.")))
    return texts, notes


def forecast(plan: Plan) -> Forecast:
    total = Forecast(plan.budget * len(plan.tasks))
    guidance = plan.rounds * sum(len(text.encode()) for text in plan.texts.values()) / BYTES_PER_TOKEN
    for loaded in plan.tasks:
        settings = plan.settings(loaded)
        require_prices(settings, terms := asyncio.run(terms_of([settings], plan.outside)))
        prompt, reply = guess_tokens(loaded, programs_in_prompt=1)
        sent, received = round(plan.budget * prompt + guidance), round(plan.budget * reply)
        costs = [price_of(terms[name], sent, received) for name in settings.models if name in terms]
        total.input_tokens, total.output_tokens = total.input_tokens + sent, total.output_tokens + received
        total.cost = None if total.cost is None or None in costs else total.cost + max(filter(None, costs), default=0)
    return total


@asynccontextmanager
async def launching(plan: Plan, task: LoadedTask, db: Path | None) -> AsyncIterator[Engine]:
    """The tasks share --max-cost equally."""
    cap = plan.settings(task).max_cost
    given = {**plan.given, **_PLAIN_RUN, "budget": plan.budget, "target": None, "max_evals": None}
    given["max_cost"] = cap and cap / len(plan.tasks)
    async with launch.start(task, given, db=db, outside=plan.outside) as engine:
        log, reason = engine.log, f"Compared {', '.join(plan.texts)} in {plan.rounds} rounds on {task.task.name}."
        with log.transaction():
            conditions = {name: log.texts.put_any(text) for name, text in plan.texts.items()}
            log.append(engine.fold.run.name, ev.GeneCompared(plan.gene, conditions, plan.rounds, reason))
        yield engine


def conclude(plan: Plan, runs: list[str], db: Path | None) -> Comparison:
    """Sum up the finished rounds. A gene that shows a gain over no guidance becomes solid."""
    with Writer(db) as log:
        folds = [replay(log, name) for name in runs]
        experiments = [each for fold in folds if (each := fold.policy("genes", Genes).comparison)]
        conditions = []
        for name in plan.texts:
            evidence, levels = ev.Evidence(), []
            for pairs in (each.pairs(name) for each in experiments):
                levels += (ours := [pair.treated_passed for pair in pairs])
                evidence = with_batch(evidence, tally(ours), tally(pair.control_passed for pair in pairs))
            change, valid = None if name == WITHOUT else effect(evidence), sum(level >= VALID for level in levels)
            conditions.append(Condition(name, len(levels), valid, rate(tally(levels)), change))
        pairs = [pair for each in experiments for pair in each.pairs()]
        verdict = _validate(log, plan.gene, [fold.run.task.name for fold in folds], runs, pairs) if pairs else ""
        usages, standing = [fold.run.usage for fold in folds], library_of(log).catalog.listings[plan.gene].standing
    cost = None if any(each.unpriced_calls for each in usages) else sum(each.cost for each in usages)
    return Comparison(plan.gene, runs, conditions, verdict, standing, sum(each.calls for each in usages), cost)


def _validate(log: Writer, gene: str, tasks: list[str], runs: list[str], pairs: list[ev.Pair]) -> str:
    verdict = validation.Verdict(validation.shows_gain(pairs), tuple(pairs))
    event = cycle.validated(gene, None, ", ".join(tasks), tuple(f"task:{each}" for each in tasks), verdict)
    with log.transaction():
        standing = library_of(log).catalog.listings[gene].standing
        log.append(ev.NO_RUN, msgspec.structs.replace(event, runs=tuple(runs)))
        if verdict.accepted and standing not in ("solid", "retired"):
            log.append(ev.NO_RUN, cycle.solidified(gene))
    return event.reason
