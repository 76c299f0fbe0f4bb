"""`genes distill`: a gene from a past run or from a document. Its calls are recorded under no run."""

from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.writer import Writer
from ..config import configure, trust
from ..config.overrides import Overrides
from ..errors import InputError, SetupError
from ..exchange.genes.importing import read_text
from ..loop.replay import replay
from ..models.model import ModelError, Request
from ..models.retry import RetryingModel
from ..models.secrets import redact
from ..policies.genes import authoring, cycle
from ..policies.genes.assets import encode
from ..policies.genes.gene import Gene, one_line
from ..policies.genes.library import library_of
from ..policies.genes.scanning import Watch
from ..prompts import calls
from ..prompts.calls import Ask
from ..runs.launch import REAL, Outside
from ..settings import Settings
from ..state.apply import apply
from ..state.state import GENES, Flight, State, Usage

LARGEST_DOCUMENT = 2**20
LOOKED_AT = 500
"""A run's latest candidates."""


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
    document = redact(read_text(path, LARGEST_DOCUMENT)).strip()
    if not document:
        raise InputError(f"{path} is empty.")
    return document


async def from_document(path: Path, given: Overrides, db: Path | None, outside: Outside = REAL) -> Distilled:
    document, settings = read_document(path), _with_model(configure.for_new_run({}, given)[0])
    notes: list[str] = []

    def question(desk: State, model: str, fault: str) -> Ask:
        ask, shown = authoring.ask_about_document(desk, model, document, fault)
        note = f"The model had room for the first {shown:,} of {len(document):,} characters."
        notes[:] = [note] if shown < len(document) else []
        return ask

    with Writer(db) as log:
        desk = State(ev.NO_RUN, log.texts, ev.Task(name="", format="", fingerprint=""), settings)
        gene = await _consult(log, desk, outside, question, lambda reply: authoring.gene_for_document(reply, document))
        return _shelve(log, desk, gene, f"the document {one_line(path.name)}", [], notes, document)


async def from_run(name: str | None, given: Overrides, db: Path | None, outside: Outside = REAL) -> Distilled:
    with Log(db) as reader:  # A writer would create a log that is not there.
        name = reader.find_run(name)
    with Writer(db) as log:
        run = replay(log, name).run
        settings = _with_model(_settings_for(log, run, given))
        findings, signals = _scan(log, run)
        intended = cycle.intended(findings[0], None)
        desk = replace(run, settings=settings, usage=Usage(), flight=Flight(), contexts={}, prompt_limits={})
        gene = await _consult(
            log,
            desk,
            outside,
            lambda desk, model, fault: authoring.ask_about_run(desk, model, intended, None, fault),
            lambda reply: authoring.gene_for_run(desk, reply, intended, None),
        )
        stages = [cycle.scanned(findings), cycle.signalled(signals), intended]
        return _shelve(log, desk, gene, f"run {name}", stages, [intended.reason])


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


async def _consult(
    log: Writer,
    desk: State,
    outside: Outside,
    question: Callable[[State, str, str], Ask],
    read: Callable[[str], Gene],
) -> Gene:
    name, fault = desk.settings.guide_model, ""
    assert name
    options = desk.settings.model_options(name)
    try:
        async with aclosing(outside.connect(name, options)) as model:
            terms = {name: msgspec.convert(model.terms, ev.ModelTerms, from_attributes=True)}
            calls.require_prices(desk.settings, terms)
            desk.engine = ev.EngineStarted({}, {}, terms, "", 0)
            for _ in range(authoring.TRIES + 1):
                reply = await _call(log, desk, RetryingModel(model, options.patience), question(desk, name, fault))
                try:
                    return read(reply)
                except authoring.Unusable as unusable:
                    fault = str(unusable)
    except ModelError as error:
        raise SetupError(str(error)) from error
    raise SetupError(
        f"{name} gave no usable gene in {authoring.TRIES + 1} tries. {fault}\nThe view model_calls has its answers."
    )


async def _call(log: Writer, desk: State, model: RetryingModel, ask: Ask) -> str:
    """The reply is empty if the prompt was too long. The next is then shorter."""
    with log.transaction():
        taken = "SELECT coalesce(max(call) + 1, 0) FROM events WHERE run = ? AND call IS NOT NULL"
        desk.requests = log.rows(taken, (ev.NO_RUN,))[0][0]
        call = calls.request(desk, ask, GENES)
        if call is None:
            raise InputError("Another call could cost more than is left of --max-cost.")
        apply(desk, log.append(ev.NO_RUN, call))
    prompt = Request(calls.text_of(desk, call.system), calls.text_of(desk, call.user), call.max_tokens)
    try:
        reply, seconds = await model.complete(prompt, lambda cause, wait: None, call.reserved > 0)
    except ModelError as error:
        kind = error.kind if error.kind != "retry" else "lost" if error.maybe_billed else "outage"
        with log.transaction():
            apply(desk, log.append(ev.NO_RUN, ev.CallFailed(call.call, kind, str(error), error.context)))
        if kind == "too_long":
            return ""
        raise
    with log.transaction():
        answer = ev.CallAnswered(call.call, log.texts.put(reply.text), reply.finish, round(seconds, 4), cost=reply.cost)
        answer = replace(answer, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, notes=reply.notes)
        apply(desk, log.append(ev.NO_RUN, replace(answer, reasoning=log.texts.put_any(reply.reasoning))))
    return log.texts[answer.reply]


def _shelve(
    log: Writer, desk: State, gene: Gene, origin: str, stages: list[ev.Event], notes: list[str], document: str = ""
) -> Distilled:
    with log.transaction():
        if new := gene.name not in library_of(log).catalog.listings:
            text, reason = log.texts.put(encode(gene.asset())), f"Distilled {gene.name} from {origin}."
            for event in (*stages, ev.GeneMutated(gene.name, text, None, reason, document=log.texts.put_any(document))):
                log.append(ev.NO_RUN, event)
    usage = desk.usage
    return Distilled(gene.name, gene.block(), new, usage.calls, None if usage.unpriced_calls else usage.cost, notes)
