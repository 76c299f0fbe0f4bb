"""A run's result, as the commands print it."""

from ...engine.reports.holdout import is_self_reported
from ...engine.reports.summary import speedup_of, summarise
from ...engine.state.money import final_usage
from ...engine.state.state import State
from .. import text
from .output import say_fields, say_json
from .progress import total_cost


def say_summary(run: State, as_json: bool, status: str | None = None, with_reason: bool = True) -> None:
    summary, usage = summarise(run, status), final_usage(run, status or run.status)
    if as_json:
        say_json(summary)
        return
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.uncounted_calls:
        tokens = "tokens unknown" if usage.uncounted_calls == usage.calls else f"over {tokens}"
    calls = f"{usage.calls}" + f" and {usage.lost_calls} lost" * bool(usage.lost_calls)
    counts = ", ".join(f"{count} {status}" for status, count in summary.statuses.items())
    partial = f", {usage.partial_evaluations} partial" * bool(usage.partial_evaluations)
    gene_cost = text.dollars(usage.gene_cost, usage.unpriced_calls)
    genes = f"{usage.gene_calls} of those calls and {usage.gene_trials} of the candidates, cost {gene_cost}"
    say_fields([
        ("Run", f"{run.name} ({run.task.name}, {summary.search}, {', '.join(summary.models)})"),
        ("Status", f"{summary.status}. {summary.reason}" if with_reason and summary.reason else summary.status),
        ("Best", _best(run)),
        ("Noise", f"{summary.noise:.2g} between measurements of one program" if summary.noise else None),
        ("Re-check", _recheck(run)),
        ("Result", summary.outcome),
        ("Candidates", f"{summary.candidates}: {counts}" if counts else 0),
        ("Evaluations", f"{usage.full_evaluations} full{partial}, {text.duration(usage.evaluation_seconds)}"),
        ("Model calls", f"{calls}, {tokens}, cost {total_cost(usage)}" if usage.calls or usage.lost_calls else None),
        ("Genes", genes if usage.gene_calls else None),
        ("Time", f"{text.duration(run.elapsed)}, up to event {run.seq}"),
        ("Tip", summary.saving),
    ])  # fmt: skip


def _best(run: State) -> str:
    best, initial = run.best, run.initial
    if best is None or best.score is None:
        return "nothing has a score"
    if (found := speedup_of(run)) and best is not initial:
        return f"{found.estimate:.3f}x as fast (95%: {found.low:.3f} to {found.high:.3f}), candidate {best.id}"
    line = text.score(best.score) + (f" ± {best.margin:.2g}" if best.margin else "")
    line += " (self-reported)" * is_self_reported(run.task)
    if best is initial:
        return f"{line}, the initial program"
    line += f", candidate {best.id}"
    if initial and initial.score is not None:
        change = f", {(best.score - initial.score) / abs(initial.score):+.1%}" if initial.score else ""
        line += f" (initial {text.score(initial.score)}{change})"
    return line


def _recheck(run: State) -> str | None:
    check = run.checks.get(run.best.id) if run.best else None
    if check is None:
        return "not made" if run.best and run.ending else None
    if check.score is None:
        return f"not possible: {check.status}"
    outcome = "held" if check.held else f"lowered from {text.score(check.recorded)}"
    if not run.noisy or check.gain is None:
        return f"{outcome}: {text.score(check.score)} with a fresh seed"
    gain = check.gain
    return f"{outcome}: a gain of {gain.estimate:.3g} on fresh measurements (95%: {gain.low:.3g} to {gain.high:.3g})"
