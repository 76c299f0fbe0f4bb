"""A history as the events of an ordinary run."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from ....analysis.judgement import Judge
from ....eventlog import events as ev
from ....eventlog.texts import Texts, text_id
from ...programs.edits import fingerprint
from ...programs.languages import language_of
from ...registry import ON_DEMAND, TUNE
from ...settings import Settings
from ...state.state import BUGGY, INITIAL
from .model import Call, Entry, Id, RunHistory

IMPORTED = "imported"
UNKNOWN = "unknown"
SOURCE_ID = "source_id"
"""The tag that keeps a candidate's id in its source."""
EVALUATED = BUGGY | {"scored"}


def task_of(run: RunHistory, origin: str, source: Path, unnamed: str) -> ev.Task:
    """`unnamed` stands for the task if the source does not name it."""
    header, program = run.header, (*run.task_info.programs, "program.py")[0]
    return ev.Task(
        name=header.task or "unnamed",
        format=IMPORTED,
        fingerprint=text_id(ascii((IMPORTED, header.task or (unnamed, header.direction)))),
        direction=header.direction,
        max_score=header.max_score,
        language=language_of(program),
        program=program,
        source=str(source).encode(errors="replace").decode(),
        cases=next((len(each.cases) for each in run.entries if each.cases and each.score is not None), 0),
        spec={"imported_from": origin, "run": run.name, "digest": run.digest(), "heading": msgspec.to_builtins(header)}
        | msgspec.to_builtins(run.task_info),
    )


def timed_events(run: RunHistory, task: ev.Task, texts: Texts, now: float) -> Iterator[tuple[float, ev.Event]]:
    """Each event with its time: the source's own where it has one, and never before the last."""
    time = next((each.details.time for each in run.entries if each.details.time is not None), now)
    recorder = _Recorder(run, texts)
    writers = [name for name in dict.fromkeys(map(recorder.model_of, run.entries)) if name and name != TUNE]
    models = tuple(name for name in writers if name != ON_DEMAND) or tuple(writers) or (UNKNOWN,)
    settings = Settings(models=models, search=run.header.search or UNKNOWN, workers=1)
    initial = None if run.entries[0].code is None else texts.put(run.entries[0].code)
    yield time, ev.RunStarted(msgspec.structs.replace(task, initial=initial), msgspec.to_builtins(settings))
    for entry in run.entries:
        time = max(time, entry.details.time or 0)
        for event in recorder.events(entry):
            yield time, event
    yield time, ev.RunFinished("finished", f"Imported from {task.source}.")


def default_operator(entry: Entry, is_first: bool) -> str:
    if entry.parent is None:
        return INITIAL if is_first else "draft"
    return "crossover" if entry.details.mates else "improve"


def default_status(score: float | None) -> ev.Status:
    return "invalid" if score is None else "scored"


class BestSoFar(msgspec.Struct):
    judge: Judge
    score: float | None = None

    def offer(self, entry: Entry, is_initial: bool) -> bool:
        """Whether the next entry is a new best."""
        if is_initial:
            self.judge = msgspec.structs.replace(self.judge, start=entry.score or 0.0)
        stated = entry.details.new_best
        is_best = self.judge.improves(entry.score, self.score) if stated is None else stated
        self.score = entry.score if is_best else self.score
        return is_best


class _Recorder:
    def __init__(self, run: RunHistory, texts: Texts) -> None:
        self._header = run.header
        self._texts = texts
        self._numbers: dict[Id, int] = {}
        self._calls = 0
        self._best = BestSoFar(Judge(run.header.direction))

    def model_of(self, entry: Entry) -> str | None:
        return entry.details.model or self._header.generator

    def events(self, entry: Entry) -> Iterator[ev.Event]:
        details, texts, score = entry.details, self._texts, entry.score
        number = self._numbers[entry.id] = len(self._numbers)
        choice = ev.Choice(
            operator=details.operator or default_operator(entry, number == 0),
            reason=f"{IMPORTED}, with the id {entry.id}",
            parents=tuple(self._numbers[each] for each in (entry.parent, *details.mates) if each is not None),
            context=tuple(self._numbers[each] for each in details.context),
            tags=details.tags | {SOURCE_ID: entry.id},
        )
        yield ev.CandidateChosen(number, IMPORTED, self.model_of(entry), choice)
        for call in entry.calls:
            yield from self._exchange(number, choice.operator, self.model_of(entry) or UNKNOWN, call)
        if entry.code is not None:
            yield ev.CandidateWritten(
                number, texts.put(entry.code), fingerprint(entry.code), texts.put_any(details.plan)
            )
        status, feedback = details.status or default_status(score), texts.put_any(details.feedback)
        if status in EVALUATED or entry.cases:
            kind: ev.Kind = "full" if status in EVALUATED else "partial"
            yield ev.EvaluationRequested(number, kind, IMPORTED, seed=0)
            yield ev.EvaluationFinished(
                *(number, kind, IMPORTED, status, details.seconds or 0.0, score, details.metrics, entry.cases),
                feedback=feedback,
                output=texts.put_any(details.output),
                hidden=details.hidden,
            )
        yield ev.CandidateSettled(number, status, score, details.spread, feedback, new_best=details.new_best)
        if self._best.offer(entry, is_initial=number == 0 and choice.operator == INITIAL):
            yield ev.BestChanged(number, score)

    def _exchange(self, candidate: int, purpose: str, model: str, call: Call) -> Iterator[ev.Event]:
        texts, number = self._texts, self._calls
        self._calls += 1
        system, user = ((ev.Quote(texts.put(text)),) if text else () for text in (call.system, call.user))
        size = len((call.system + call.user).encode())
        yield ev.CallRequested(number, purpose, model, system, user, size, candidate)
        yield ev.CallAnswered(
            *(number, texts.put(call.reply), UNKNOWN, call.seconds, candidate, texts.put_any(call.reasoning)),
            *(call.input_tokens, call.output_tokens, call.cost),
        )
