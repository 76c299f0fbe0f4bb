"""The next step, as a command that can be pasted.

A command names runs, and leaves their settings to `fork` and `resume`. So it never repeats a setting that can run
code or send a key, which a log from someone else could hold.
"""

import re

import msgspec

from ....analysis.contrasts import Contrast
from ....analysis.forecast import forecast
from ....analysis.reading import MIN_CANDIDATES, Progress
from ....analysis.regimes import has_room
from ....analysis.traces import Trace
from ...policies.registry import SEARCH_METHODS
from ...reports.shell_commands import command
from ...settings import DEFAULT_BUDGET
from ...state.money import REPLY_TOKENS
from .case import Case
from .planning import SPARE_RUNS, Experiment, default_budget, next_experiment

_PLAIN_MODEL = re.compile(r"(?!command:)\w[\w./:@+-]*")
_LONGEST_REPLY = "SELECT max(output_tokens) FROM model_calls WHERE run = ?"
_REMEDIES = {
    "cut_off": "raise the model's token limit",
    "unparsable": "change the model, or the form of its replies with `--set edit=rewrite` or `edit=diff`",
    "refused": "reword the task's description, or change the model",
    "duplicate": "change the model, or raise its temperature",
    "timeout": "state the time limit in the task's description, or raise it",
    "out_of_memory": "state the memory limit in the task's description, or raise it",
    "crashed": "install any package that it lacks, or change the model",
}
RESTARTING = "auto"
SHORT_RUN = 50
"""Candidates. A stall in a shorter run has given its method no time to restart."""

Step = tuple[str, str]
"""What to do, and the command for it."""


class Advice(msgspec.Struct, frozen=True):
    text: str
    command: str
    experiment: Experiment | None = None
    """The cheapest one that would help to decide, if the verdict is provisional."""


def advise(case: Case) -> Advice:
    """One step: the remedy for the verdict, or the probe where that rests on a rival that may be ahead by luck."""
    run, verdict, rivals = case.run, case.verdict, case.default_rivals()
    experiment = next_experiment(case.evidence, verdict, rivals, case.continued) if verdict.provisional else None
    if experiment is None or verdict.rival is None or not run.resumable or case.evidence.reach.at_maximum:
        return Advice(*_remedy(case), experiment)
    flags = ["--probe"]
    if case.probed + experiment.candidates > default_budget(run.proposed, len(rivals)):
        flags += ["--budget", str(case.probed + SPARE_RUNS * run.proposed)]
    text = f"See if that is luck. The probe starts with {experiment.purpose} ({experiment.candidates:,} candidates)."
    return Advice(text, _command(case, "diagnose", run, *flags), experiment)


def _remedy(case: Case) -> Step:
    run, evidence, verdict = case.run, case.evidence, case.verdict
    repeats = [each for each in case.traces if each.run in evidence.repeats and each.best() is not None]
    best = max(repeats, key=lambda each: each.merit(each.best() or 0), default=run)
    if verdict.regime == "saturated" or evidence.reach.at_maximum:
        return "Stop, and take the best program.", _take(case, best)
    if verdict.rival:
        return _switch(case, verdict.rival)
    if run.status == "failed" and verdict.cause != "unusable":
        return "The run failed. Fix the cause, and go on.", _command(case, "resume", run)
    match verdict.cause:
        case "unusable":
            return _against_waste(case)
        case "ties":
            tied = run.judge.ties
            examples = (s for s in run.steps if s.score is not None and tied(s.score, evidence.signal.tied_score or 0))
            text = "See what a tied candidate achieved, and make the checker give partial credit for it."
            rescore = " `evolog fork --rescore` then scores every program again." * run.resumable
            return text + rescore, _show(case, [step.candidate for step in examples])
        case "noise":
            text = "Make the checker average over more cases, or fix its seed."
            return text, _show(case, [step.candidate for step in run.improvements()])
    continued = [each for each in repeats if each.forked_from == run.run and evidence.reach.longer_gained]
    rising = [each for each in repeats if evidence.repeats[each.run] == "rising"]
    if verdict.cause in ("early", "mixed") or (verdict.cause == "rising" and (evidence.rising or continued)):
        return _go_on(case, max(continued, key=lambda each: each.proposed, default=run))
    if rising and (verdict.cause == "rising" or (best in rising and best is not run)):
        return _go_on(case, max(rising, key=lambda each: each.merit(each.best() or 0)))
    return _against_stall(case, best)


def _against_waste(case: Case) -> Step:
    run, waste = case.run, case.evidence.waste
    if not run.prompted:
        return _with_another_model(case, run, "Blind edits get nowhere here.")
    status = waste.status if waste and waste.is_notable else "duplicate"
    if status == "cut_off" and run.resumable:
        limit = 2 * (case.log.rows(_LONGEST_REPLY, (run.run,))[0][0] or REPLY_TOKENS)
        flags = "--set", f"model.max_tokens={max(limit, REPLY_TOKENS)}", *_more_budget(run)
        return "Allow longer replies.", _command(case, "fork" if _is_live(run) else "resume", run, *flags)
    if status == "duplicate" and _can_restart(run):
        return _restart(case, run)
    remedy = _REMEDIES.get(status, "state in the task's description the rule that it breaks, or change the model")
    examples = [step.candidate for step in run.steps if step.status == status]
    return f"Look at one of them. Then {remedy}.", _show(case, examples)


def _against_stall(case: Case, best: Trace) -> Step:
    run, evidence = case.run, case.evidence
    if not run.resumable:
        if evidence.leader and not has_room(evidence):
            return "Take the best program.", _take(case, best)
        return "Start again with another approach or a stronger model. This is the best so far.", _take(case, best)
    if not run.prompted:
        return _with_another_model(case, best, "Blind edits only adjust a program. A model can rethink it.")
    if _can_restart(run) and case.verdict.cause != "elimination":
        return _restart(case, best)
    ahead = forecast(Progress.of(run))
    promising = ahead and ahead.chance >= 0.5 and (ahead.recent_gain or 0) > evidence.margin
    if promising or run.proposed < SHORT_RUN:
        return _go_on(case, run)
    return _with_another_model(case, best, "More of the same is unlikely to gain much.")


def _can_restart(run: Trace) -> bool:
    return run.resumable and run.configuration.search != RESTARTING


def _restart(case: Case, run: Trace) -> Step:
    text = f"Go on with `{RESTARTING}`, which keeps the best program and restarts with other approaches."
    return text, _command(case, "fork", run, "--search", RESTARTING, *_more_budget(run))


def _with_another_model(case: Case, run: Trace, why: str) -> Step:
    """Its budget does not follow the run's, whose candidates may have been free."""
    budget = "--budget", str(run.proposed + DEFAULT_BUDGET)
    for other in case.used_generators():
        if other.prompted and (flags := _model_flags(other)):
            return f"{why} Try {other.configuration.generator}.", _command(case, "fork", run, *flags, *budget)
    fork = _command(case, "fork", run, "--model", "MODEL", *budget)
    return f"{why} See which providers you have a key for, and then try `{fork}`.", _command(case, "doctor", None)


def _model_flags(run: Trace) -> list[str]:
    plain = all(map(_PLAIN_MODEL.fullmatch, models := run.settings["models"]))
    return [word for model in models for word in ("--model", model)] if plain else []


def _switch(case: Case, rival: Contrast) -> Step:
    best = next(each for each in case.traces if each.run == rival.best_run)
    text = f"{'Try' if case.verdict.provisional else 'Use'} {rival.label} as the {rival.component}."
    if not best.resumable:
        return f"{text} This is its best run.", _take(case, best)
    flags = []
    if rival.component == "generator":
        flags = _model_flags(best)
    elif rival.label in SEARCH_METHODS:
        flags = ["--search", rival.label]
    return f"{text} Go on from its best run.", _command(case, "fork", best, *flags, *_more_budget(best))


def _go_on(case: Case, run: Trace) -> Step:
    which = "it" if run is case.run else f"{run.run}, which is still gaining,"
    if not run.resumable:
        return f"Give {which} more candidates where it was started. This is the best so far.", _take(case, run)
    if run.status == "waiting":
        return f"Give {which} more candidates.", _command(case, "ask", run)
    if _is_live(run):
        return f"Let {which} go on.", _command(case, "watch", run)
    return f"Give {which} more candidates.", _command(case, "resume", run, *_more_budget(run))


def _is_live(run: Trace) -> bool:
    return run.status in ("running", "paused")


def _more_budget(run: Trace) -> list[str]:
    """Twice as much of everything that bounds the run, since limits are totals."""
    settings = run.settings
    budget = max(2 * run.proposed, settings.get("budget") or 0)
    flags = ["--budget", str(budget if budget >= MIN_CANDIDATES else DEFAULT_BUDGET)]
    for rule in ("max_evals", "max_cost", "max_time"):
        if isinstance(limit := settings.get(rule), int | float):
            flags += [f"--{rule.replace('_', '-')}", f"{2 * limit:.12g}"]
    return flags + [f"--{run.ended_by}", "none"] * (run.ended_by in ("target", "patience"))


def _take(case: Case, run: Trace) -> str:
    has_program = any(step.code for step in run.improvements()[-1:])
    return _command(case, "best" if has_program else "show", run)


def _show(case: Case, candidates: list[int]) -> str:
    return _command(case, "show", case.run, after=[str(each) for each in candidates[-1:]])


def _command(case: Case, name: str, run: Trace | None, *flags: str, after: list[str] | None = None) -> str:
    arguments = [run.run, *(after or ())] if run else []
    return command(case.log.path, name, *arguments, flags=flags)
