"""The next step, as a command that can be pasted.

A command names runs, and leaves their settings to `fork` and `resume`. So it never repeats a setting that can run
code or send a key, which a log from someone else could hold.
"""

import re

import msgspec

from ....analysis.contrasts import Contrast
from ....analysis.reading import MIN_CANDIDATES
from ....analysis.traces import Trace
from ...policies.registry import SEARCH_METHODS
from ...registry import reads_prompts
from ...reports.shell_commands import command
from ...settings import DEFAULT_BUDGET
from .case import Case
from .planning import SPARE_RUNS, Experiment, default_budget, next_experiment

_PLAIN_MODEL = re.compile(r"(?!command:)\w[\w./:@+-]*")


class Advice(msgspec.Struct, frozen=True):
    text: str
    command: str
    experiment: Experiment | None = None
    """The cheapest one that would help to decide, if the verdict is provisional."""


def advise(case: Case) -> Advice:
    run, verdict, rivals = case.run, case.verdict, case.default_rivals()
    experiment = next_experiment(case.evidence, verdict, rivals, case.continued) if verdict.provisional else None
    text, command = _remedy(case)
    if run.imported and verdict.provisional and verdict.cause != "maximum":
        remedy = "" if verdict.cause == "early" else f" {text}"
        return Advice(f"To decide, import {_missing(case, experiment)}.{remedy}", command, experiment)
    if experiment is None or verdict.cause in ("maximum", "rising", "unusable"):
        return Advice(text, command, experiment)
    flags = ["--probe"]
    if case.probed + experiment.candidates > default_budget(run.proposed, len(rivals)):
        flags += ["--budget", str(case.probed + SPARE_RUNS * run.proposed)]
    probe = f"The probe can tell more. It starts with {experiment.purpose} ({experiment.candidates:,} candidates)."
    if all(rival.models == run.configuration.models for rival in rivals):
        probe += " Add --model NAME to let it try another generator."
    text = f"{text} {probe}" if verdict.regime == "assessor-limited" else probe
    return Advice(text, _command(case, "diagnose", run, *flags), experiment)


def _missing(case: Case, experiment: Experiment | None) -> str:
    """Only the tool that made an imported run can repeat it, and its methods are not known here."""
    if case.verdict.cause in ("early", "rising"):
        return "a longer run"
    untried = {"generator", "mechanism"} - {each.component for each in case.evidence.contrasts}
    if untried:
        return f"runs with {', and runs with '.join(f'another {each}' for each in sorted(untried))}"
    return experiment.purpose if experiment else "runs with further generators"


def _remedy(case: Case) -> tuple[str, str]:
    """What to do if the verdict is right."""
    run, evidence, verdict = case.run, case.evidence, case.verdict
    if verdict.rival:
        return _switch(case, verdict.rival)
    repeats = [each for each in case.traces if each.run in evidence.repeats and each.best() is not None]
    best = max(repeats, key=lambda each: each.merit(each.best() or 0), default=run)
    if verdict.regime == "saturated":
        return "Stop, and take the best program.", _take(case, best)
    match verdict.cause:
        case "early" | "rising" if run.status == "failed":
            return "The run failed. Fix the cause, and go on.", _command(case, "resume", run)
        case "early" | "rising":
            longest = max(repeats, key=lambda each: each.proposed, default=run)
            return "Give it more candidates.", _go_on(case, longest if longest.forked_from == run.run else run)
        case "ties":
            tied = (step for step in reversed(run.steps) if step.score == evidence.signal.tied_score)
            text = "See what a tied candidate achieved, and make the checker give partial credit for it."
            return text + " `evolog fork --rescore` then scores every program again." * (not run.imported), _show(
                case, [step.candidate for step in tied]
            )
        case "noise":
            text = "Make the checker average over more cases, or fix its seed."
            marked = "" if run.task.noisy else " Mark the task as noisy, so that a new best is measured again."
            return text + marked, _show(case, [step.candidate for step in reversed(run.improvements())])
        case "unusable":
            text = "See what goes wrong with a candidate. Then fix the task's description, or change the model."
            if not any(map(reads_prompts, run.configuration.models)):
                text = "Blind edits get nowhere here, as this candidate shows. Name a model with --model."
            return text, _show(case, [step.candidate for step in reversed(run.steps) if step.score is None])
        case "basins":
            return "Luck decides where a run ends, so restart often, and go on with the best run.", _go_on(case, best)
        case "elimination" if not run.imported:
            text = "Try a stronger generator with `evolog fork --model NAME`. See which providers have a key."
            return text, _command(case, "doctor", None)
    return "Try another generator or method. Meanwhile, this is the best so far.", _take(case, best)


def _switch(case: Case, rival: Contrast) -> tuple[str, str]:
    best = next(each for each in case.traces if each.run == rival.best_run)
    text = f"{'Try' if case.verdict.provisional else 'Use'} {rival.label} as the {rival.component}."
    if best.imported:
        return f"{text} This is its best run.", _take(case, best)
    flags = []
    if rival.component == "generator" and all(map(_PLAIN_MODEL.fullmatch, models := best.settings["models"])):
        flags = [word for model in models for word in ("--model", model)]
    elif rival.label in SEARCH_METHODS:
        flags = ["--search", rival.label]
    return f"{text} Go on from its best run.", _command(case, "fork", best, *flags, *_more_budget(best))


def _go_on(case: Case, run: Trace) -> str:
    if run.imported:
        return _take(case, run)
    if run.status in ("running", "paused"):
        return _command(case, "watch", run)
    return _command(case, "resume", run, *_more_budget(run))


def _more_budget(run: Trace) -> list[str]:
    """Twice as much of everything that bounds the run, since limits are totals."""
    settings = run.settings
    budget = max(2 * run.proposed, settings.get("budget") or 0)
    flags = ["--budget", str(budget if budget >= MIN_CANDIDATES else DEFAULT_BUDGET)]
    for rule in ("max_evals", "max_cost", "max_time"):
        if isinstance(limit := settings.get(rule), int | float):
            flags += [f"--{rule.replace('_', '-')}", f"{2 * limit:.12g}"]
    return flags + ["--target", "none"] * (run.ended_by == "target")


def _take(case: Case, run: Trace) -> str:
    has_program = any(step.code for step in run.improvements()[-1:])
    return _command(case, "best" if has_program else "show", run)


def _show(case: Case, candidates: list[int]) -> str:
    return _command(case, "show", case.run, after=[str(each) for each in candidates[:1]])


def _command(case: Case, name: str, run: Trace | None, *flags: str, after: list[str] | None = None) -> str:
    arguments = [run.run, *(after or ())] if run else []
    return command(case.log.path, name, *arguments, flags=flags)
