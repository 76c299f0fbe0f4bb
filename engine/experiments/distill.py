"""`genes distill`: a gene from a past run or from a document. Its calls are recorded under no run."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from random import Random
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.records import Record
from ...eventlog.writer import Writer
from ..config import configure, trust
from ..config.overrides import Overrides
from ..errors import InputError, SetupError
from ..exchange.genes.importing import read_text
from ..loop.replay import state_at
from ..models.secrets import redact
from ..policies.genes import authoring, cycle
from ..policies.genes.assets import encode
from ..policies.genes.gene import Gene, one_line
from ..policies.genes.library import library_of
from ..policies.genes.scanning import Watch
from ..prompts import calls
from ..prompts.calls import Ask
from ..runs.launch import REAL, Outside, connect_model
from ..settings import Settings
from ..state.state import GENES, State, Usage
from ..state.view import amended
from .in_memory import NoEvaluator, NoSearch, engine_in_memory

MAX_DOCUMENT_BYTES = 2**20
LOOKED_AT = 500
"""A run's latest candidates."""
MAX_CALLS = authoring.TRIES + 1
_NEXT_CALL = "SELECT coalesce(max(call) + 1, 0) FROM events WHERE run = ? AND call IS NOT NULL"


class Distilled(msgspec.Struct):
    gene: str
    text: str
    new: bool
    model_calls: int
    cost: float | None
    notes: list[str]


def read_document(path: Path) -> str:
    """A skill's folder stands for its SKILL.md. The text goes to a model and into the log, so keys are taken out."""
    if path.is_dir():
        path = next((file for file in sorted(path.iterdir()) if file.name.lower() == "skill.md"), path / "SKILL.md")
    document = redact(read_text(path, MAX_DOCUMENT_BYTES)).strip()
    if not document:
        raise InputError(f"{path} is empty.")
    return document


async def from_document(path: Path, given: Overrides, db: Path | None, outside: Outside = REAL) -> Distilled:
    document, settings = read_document(path), _with_model(configure.for_new_run({}, given)[0])
    notes: list[str] = []

    def question(run: State, model: str, fault: str) -> Ask:
        ask, shown = authoring.ask_about_document(run, model, document, fault)
        note = f"The model had room for the first {shown:,} of {len(document):,} characters."
        notes[:] = [note] if shown < len(document) else []
        return ask

    with Writer(db) as log:
        author = _Author(question=question, read=lambda reply: authoring.gene_for_document(reply, document))
        gene, usage = await _ask(log, settings, author, outside)
        return _add_to_library(log, gene, usage, f"the document {one_line(path.name)}", [], notes, document)


async def from_run(name: str | None, given: Overrides, db: Path | None, outside: Outside = REAL) -> Distilled:
    with Log(db) as reader:  # A writer would create a log that is not there.
        name = reader.find_run(name)
    with Writer(db) as log:
        run = state_at(log, name)
        settings = _with_model(_settings_for(log, run, given))
        findings, signals = _scan(log, run)
        intended = cycle.intended(findings[0], None)

        def question(asking: State, model: str, fault: str) -> Ask:
            about = amended(asking, task=run.task, candidates=run.candidates, programs=run.programs)
            return authoring.ask_about_run(about, model, intended, None, fault)

        author = _Author(question=question, read=lambda reply: authoring.gene_for_run(run, reply, intended, None))
        gene, usage = await _ask(log, settings, author, outside)
        stages = [cycle.scanned(findings), cycle.signalled(signals), intended]
        return _add_to_library(log, gene, usage, f"run {name}", stages, [intended.reason])


def _settings_for(log: Log, run: State, given: Overrides) -> Settings:
    if "models" in given or run.task.format == "imported" or run.settings.guide_model is None:
        return configure.for_new_run({}, given)[0]
    inherited = trust.inherit(log, run.name, run.settings, given)[0]
    return configure.changed(replace(inherited, search=Settings().search, max_cost=None), given)[0]


def _with_model(settings: Settings) -> Settings:
    if settings.guide_model is None:
        raise InputError("A language model writes the gene. Name one with --model.")
    return settings


def _scan(log: Log, run: State) -> tuple[list[ev.Finding], tuple[str, ...]]:
    """With nothing that a live run would act on, there is still the way to the best program, or a failure."""
    watch, best = Watch(LOOKED_AT), run.best
    for candidate in run.candidates[-LOOKED_AT:]:
        watch.settled(run, candidate)
    for record in log.about(run.name, best.id) if best else ():
        if isinstance(record.event, ev.EvaluationFinished):
            watch.evaluated(run, record.event)
    findings = watch.findings(run)
    if best and best.code and best is not run.initial and all(each.kind == "stagnation" for each in findings):
        findings.insert(0, ev.Finding("breakthrough", f"candidate {best.id} is the best of the run", (best.id,)))
    failures = [ev.Finding("error", each.error, (each.candidate,)) for each in watch.recent if each.error]
    if not findings and not failures:
        raise InputError(f"Run '{run.name}' has no failure and no improvement to learn from yet.")
    return findings or failures[-1:], watch.signals(run)


class _Author(NoSearch, kw_only=True):
    """Asks for a gene until an answer can be used, and then lets the loop end."""

    name: ClassVar[str] = GENES
    question: Callable[[State, str, str], Ask]
    read: Callable[[str], Gene]
    gene: Gene | None = None
    faults: list[str] = []

    def act(self, run: State, rng: Random) -> Ask | None:
        if self.gene or len(self.faults) >= MAX_CALLS or run.settings.guide_model is None:
            return None
        return self.question(run, run.settings.guide_model, "".join(self.faults[-1:]))

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        try:
            self.gene = self.read(reply)
        except authoring.Unusable as fault:
            self.faults.append(str(fault))


async def _ask(log: Writer, settings: Settings, author: _Author, outside: Outside) -> tuple[Gene, Usage]:
    name, numbers = settings.guide_model, dict[int, int]()
    assert name

    def record_calls(_: State, records: list[Record]) -> None:
        """Other processes make calls under no run too, so each gets its number under the log's lock."""
        with log.transaction():
            for event in (each.event for each in records):
                if isinstance(event, ev.CallRequested):
                    numbers[event.call] = log.rows(_NEXT_CALL, (ev.NO_RUN,))[0][0]
                if isinstance(event, ev.CallRequested | ev.CallAnswered | ev.CallFailed):
                    log.append(ev.NO_RUN, replace(event, call=numbers[event.call]))

    async with AsyncExitStack() as stack:
        model, terms = connect_model(stack, name, settings, outside)
        calls.require_prices(settings, {name: terms})
        limits = Settings(
            models=(name,), model=settings.model, per_model=settings.per_model, max_cost=settings.max_cost
        )
        run = State(ev.NO_RUN, log.texts, ev.Task(name="", format="", fingerprint=""), limits)
        run.engine = ev.EngineStarted({}, {}, {name: terms}, "", 0)
        await engine_in_memory(log, run, {"search": author}, {name: model}, NoEvaluator()).run(record_calls)
    if author.gene:
        return author.gene, run.usage
    if run.ending and run.ending.rule == "max_cost":
        raise InputError(run.reason)
    if run.status == "failed":
        raise SetupError(run.reason)
    raise SetupError(
        f"{name} gave no usable gene in {MAX_CALLS} tries. {author.faults[-1]}\nThe view model_calls has its answers."
    )


def _add_to_library(
    log: Writer, gene: Gene, usage: Usage, origin: str, stages: list[ev.Event], notes: list[str], document: str = ""
) -> Distilled:
    with log.transaction():
        if new := gene.name not in library_of(log).catalog.listings:
            text, reason = log.texts.put(encode(gene.asset())), f"Distilled {gene.name} from {origin}."
            for event in (*stages, ev.GeneMutated(gene.name, text, None, reason, document=log.texts.put_any(document))):
                log.append(ev.NO_RUN, event)
    return Distilled(gene.name, gene.block(), new, usage.calls, None if usage.unpriced_calls else usage.cost, notes)
