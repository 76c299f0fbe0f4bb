"""A run in the log as a history. It undoes `to_events`, and works on evolog's own runs too."""

import msgspec
from msgspec.structs import replace

from ....analysis.judgement import Judge
from ....eventlog import events as ev
from ....eventlog.reader import Log
from ...loop.replay import state_at
from ...programs.bundle import program_files
from ...reports.holdout import hidden_scores, is_self_reported, results_behind_verdicts
from ...state.state import Candidate, State
from .model import Details, Entry, Header, Id, RunHistory, TaskInfo
from .to_events import IMPORTED, SOURCE_ID, BestSoFar, default_operator, default_status


def history_from_log(log: Log, name: str) -> RunHistory:
    """Candidates that have no verdict yet are left out, and their children pass to the nearest ancestor."""
    run = state_at(log, name)
    types = (ev.Allocated.type, ev.EvaluationFinished.type, ev.CandidateSettled.type)
    results = results_behind_verdicts(log.records(name, until=run.seq, types=types))
    times: dict[int, float] = {}
    contexts: dict[int, tuple[int, ...]] = {}
    for record in log.records(name, until=run.seq, types=(ev.CandidateChosen.type, ev.CandidateSettled.type)):
        if isinstance(event := record.event, ev.CandidateChosen):
            contexts[event.candidate] = event.choice.context
        elif isinstance(event, ev.CandidateSettled):
            times.setdefault(event.candidate, record.time)
    is_timed = run.task.format != IMPORTED or run.elapsed > 0
    header = _header(run)
    ids: dict[int | None, Id | None] = {None: None}
    entries: list[Entry] = []
    best = BestSoFar(Judge(run.task.direction))
    for candidate in run.candidates:
        if candidate.status == "pending":
            ids[candidate.id] = ids[candidate.parent]
            continue
        own = candidate.tags.get(SOURCE_ID) if run.task.format == IMPORTED else None
        ids[candidate.id] = own = own if isinstance(own, Id) else candidate.id
        measured = results.get(candidate.id, [])
        details = replace(
            _details(run, candidate),
            hidden=hidden_scores(measured),
            model=None if candidate.model == header.generator else candidate.model,
            mates=tuple(mate for each in candidate.parents[1:] if (mate := ids[each]) is not None),
            context=tuple(shown for each in contexts[candidate.id] if (shown := ids[each]) is not None),
            time=times[candidate.id] if is_timed else None,
        )
        code = run.texts[candidate.code] if candidate.code else None
        entry = Entry(
            own, ids[candidate.parent], candidate.score, measured[-1].cases if measured else (), code, details
        )
        if candidate.operator != default_operator(entry, not entries):
            entry = replace(entry, details=replace(details, operator=candidate.operator))
        if (stated := _new_best(run, candidate, best.judge.improves(entry.score, best.score))) is not None:
            entry = replace(entry, details=replace(entry.details, new_best=stated))
        best.offer(entry, is_initial=candidate is run.initial)
        entries.append(entry)
    return RunHistory(name, header, entries, _task_info(run.task))


def _new_best(run: State, candidate: Candidate, by_score: bool) -> bool | None:
    """What an import must be told, to arrive at the run's own winner."""
    is_step = by_score and not candidate.passed_over and candidate.id < (run.best_id or 0)
    return None if (is_best := is_step or candidate.id == run.best_id) == by_score else is_best


def _header(run: State) -> Header:
    task = run.task
    if task.format == IMPORTED:
        return msgspec.convert(task.spec.get("heading", {}), Header)
    return Header(
        task=task.name,
        generator=", ".join(run.settings.models),
        search=run.settings.search,
        direction=task.direction,
        max_score=task.max_score,
    )


def _task_info(task: ev.Task) -> TaskInfo:
    files = tuple(program_files(task))
    return TaskInfo(programs=() if files == ("program.py",) else files, self_reported=is_self_reported(task))


def _details(run: State, candidate: Candidate) -> Details:
    return Details(
        status=None if candidate.status == default_status(candidate.score) else candidate.status,
        seconds=candidate.seconds or None,
        spread=candidate.spread,
        metrics=candidate.metrics,
        plan=run.texts[candidate.plan],
        feedback=run.texts[candidate.feedback],
        tags={key: value for key, value in candidate.tags.items() if key != SOURCE_ID},
    )
