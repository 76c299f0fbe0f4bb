"""Runs as the analysis reads them, from what the fold knows of each."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...analysis.traces import Configuration, Step, Trace, bounded
from ...eventlog import events as ev
from ...eventlog.listing import RunInfo, list_runs
from ...eventlog.reader import END, Log
from ..loop.replay import state_at
from ..registry import TUNE
from ..settings import HOST_SETTINGS, STOP_RULES
from ..state.state import INITIAL, State

_VERDICTS = """
SELECT candidate, min(seq), json_extract(data, '$.counted') IS NOT 0
FROM events WHERE run = ? AND type = 'candidate_settled' AND +seq <= ? GROUP BY +candidate ORDER BY 2
"""
_INHERITED_COST = "SELECT total(cost) FROM charges WHERE run = ? AND inherited"
_MILESTONES = tuple(kind.type for kind in (ev.RunStarted, ev.RunForked, ev.SettingsChanged))
_INCIDENTAL = {
    *(*HOST_SETTINGS, *STOP_RULES, "cluster_patience", "follow_cluster"),
    *("models", "seed", "workers", "model_calls", "genes.library_at"),
}
_INCIDENTAL_TO_MODELS = {"base_url", "api_key_env", "input_price", "output_price", "timeout", "patience"}


def read_trace(log: Log, run: str, until: int = END) -> Trace:
    return _trace(log, list_runs(log, run)[0], until)


def read_traces(log: Log, fingerprint: str | None = None, until: int = END) -> list[Trace]:
    """Every search, or those of one task, oldest first."""
    runs = (info for info in list_runs(log) if fingerprint in (None, info.fingerprint))
    begun = (info for info in runs if log.span(info.run)[0] <= until and is_search(log, info.run))
    return [_trace(log, info, until) for info in begun]


def is_search(log: Log, run: str) -> bool:
    return not log.rows("SELECT 1 FROM events WHERE run = ? AND type = 'gene_compared' LIMIT 1", (run,))


def _trace(log: Log, info: RunInfo, until: int) -> Trace:
    run = state_at(log, info.run, until)
    source, forked_at, switched_at = _milestones(log, run)
    settings = msgspec.to_builtins(run.settings)
    trace = Trace(
        run=run.name,
        task=run.task,
        settings=settings,
        variables=dict(_variables(settings)),
        status=info.status,
        min_gain=run.settings.min_gain,
        prompted=run.settings.prompted,
        forked_from=source,
        trial=not is_search(log, run.name),
        ended_by=run.ending.rule if run.ending else "",
        cost=run.usage.cost,
        inherited_cost=log.rows(_INHERITED_COST, (run.name,))[0][0] if source else 0.0,
        unpriced_calls=run.usage.unpriced_calls,
        rechecks=[(bounded(c.recorded), bounded(c.score)) for c in run.checks.values() if c.score is not None],
    )
    digests, proposed = {candidate: digest for digest, candidate in run.programs.items()}, 0
    for number, seq, counted in log.rows(_VERDICTS, (run.name, run.seq)):
        candidate = run.candidates[number]
        proposed += counted and candidate.operator != INITIAL and candidate.model != TUNE
        trace.inherited = proposed if seq < forked_at else trace.inherited
        trace.switched = proposed if seq < switched_at else trace.switched
        if candidate.status != "pending" and (counted or candidate.code):
            step = Step(
                *(number, candidate.parent, candidate.model, candidate.operator, candidate.status),
                score=candidate.score and bounded(candidate.score),
                spread=candidate.spread and bounded(candidate.spread),
                digest=digests.get(number),
                code=candidate.code,
                confirmed=candidate.repeats > 0,
                passed_over=candidate.passed_over,
                inherited=seq < forked_at,
                proposed=proposed,
                cost=candidate.settled_at[2],
            )
            trace.steps.append(step)
    return trace


def _variables(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _variables(value, prefix if key == "options" else f"{prefix}{key.removeprefix('per_')}.")
        elif prefix + key not in _INCIDENTAL and not (prefix.startswith("model.") and key in _INCIDENTAL_TO_MODELS):
            yield prefix + key, value


def _milestones(log: Log, run: State) -> tuple[str | None, int, int]:
    """The run that it was forked from, the event of that fork, and that of its last change of configuration."""
    source, forked_at, switched_at, configuration = None, 0, 0, None
    for record in log.records(run.name, until=run.seq, types=_MILESTONES):
        if isinstance(event := record.event, ev.RunForked):
            source, forked_at = event.source, record.seq
        elif isinstance(event, ev.RunStarted | ev.SettingsChanged):
            if configuration != Configuration.of(event.settings):
                switched_at = record.seq
            configuration = Configuration.of(event.settings)
    return source, forked_at, switched_at
