"""Undoing each change that survives in a program, to see which ones its score needs. Nothing is recorded."""

import asyncio
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Literal

import msgspec

from ...analysis.judgement import Judge
from ...eventlog.reader import Log
from ..cluster.opening import on_waiting, open_evaluator
from ..config import configure, trust
from ..config.overrides import Overrides
from ..errors import InputError, SetupError
from ..loop.replay import replay
from ..programs.regions import join_lines
from ..reports.ancestry import Ancestry, Hunk, Step
from ..reports.blame import Origin, best_candidate, origin
from ..settings import HOST_SETTINGS, Settings
from ..tasks.contract import Evaluator, Host, Outcome, Trial

NOISY_REPEATS = 8
"""Evaluations of each program of a noisy task, unless the run has `noise_repeats`."""

Verdict = Literal["needed", "not needed", "harmful", "entangled"]
_Edit = tuple[int, int, list[str]]


class Change(Origin, frozen=True):
    lines: int
    """How many lines of the program it wrote. A change that only removed some has none."""
    verdict: Verdict = "entangled"
    """`entangled` if later changes rewrote so much of it that it cannot be undone alone."""
    partly: bool = False
    """Whether only a part of it could be undone."""
    status: str | None = None
    score: float | None = None
    """Of the program without it."""
    loss: float | None = None
    """By how much that is worse."""


class Ablation(msgspec.Struct, frozen=True):
    run: str
    candidate: int
    score: float
    """Measured anew, as the others are."""
    repeats: int
    changes: list[Change]
    """Oldest first."""


async def ablate(
    log: Log,
    run: str | None,
    candidate: int | None,
    given: Overrides,
    notify: Callable[[str], None] = lambda note: None,
) -> Ablation:
    state = replay(log, log.find_run(run)).run
    if state.task.format == "imported":
        raise InputError(f"Run '{state.name}' was imported, and has no checker to score a program with.")
    ancestry = Ancestry(log, state.name)
    candidate = best_candidate(log, state.name) if candidate is None else candidate
    steps = [step for step in ancestry.steps(candidate) if step.ancestor.candidate][::-1]
    final, undone = ancestry.lines(candidate), []
    for step in steps:
        edits = [edit for hunk in step.hunks for edit in _reverted(hunk, step, len(final))]
        if step.written or any(edits):
            undone.append((step, edits, _edited(final, sorted(filter(None, edits)))))
    programs = dict.fromkeys([join_lines(final), *(program for _, _, program in undone)])
    repeats = (state.settings.noise_repeats or NOISY_REPEATS) if state.noisy else 1
    host = _host(log, state.name, state.settings, given)
    async with open_evaluator(state.task, log.texts.raw, host) as evaluator:
        notify(f"Running {len(programs) * repeats:,} evaluations.")
        with on_waiting(evaluator, notify):
            outcomes = await _measure(evaluator, list(programs), repeats, 1 if state.noisy else host.workers)
    whole = outcomes[join_lines(final)]
    if whole.score is None:
        raise SetupError(f"Candidate {candidate} gets no score now ({whole.status}). {whole.fault or whole.feedback}")
    # The difference of two means varies this much.
    judge = msgspec.structs.replace(state.judge, noise=state.judge.noise * (2 / repeats) ** 0.5)
    changes = []
    for step, edits, program in undone:
        found = Change(**msgspec.structs.asdict(origin(ancestry, step.ancestor)), lines=len(step.written))
        changes.append(_judged(found, judge, whole.score, outcomes[program], not all(edits)) if any(edits) else found)
    return Ablation(state.name, candidate, whole.score, repeats, changes)


def _reverted(hunk: Hunk, step: Step, length: int) -> Iterator[_Edit | None]:
    """The edits of the final program that take a hunk back, with None for what is left of it and cannot be."""
    places = step.places[hunk.start : hunk.end]
    left = [place for place in places if place is not None]
    if not places:  # A removal can be undone where its neighbours still meet.
        before, after = [-1, *step.places, length][hunk.start : hunk.start + 2]
        if before is not None and after == before + 1:
            yield before + 1, before + 1, hunk.removed
    elif len(left) == len(places) == left[-1] - left[0] + 1:
        yield left[0], left[-1] + 1, hunk.removed
    elif len(hunk.removed) == len(places):
        yield from ((at, at + 1, [old]) for at, old in zip(places, hunk.removed, strict=True) if at is not None)
    elif left:
        yield None


def _edited(lines: list[str], edits: list[_Edit]) -> str:
    lines = list(lines)
    for start, end, old in reversed(edits):
        lines[start:end] = old
    return join_lines(lines)


def _host(log: Log, run: str, settings: Settings, given: Overrides) -> Host:
    """The run's own, if this user set it. A log from elsewhere cannot open the sandbox."""
    kept = (*HOST_SETTINGS, "workers") if trust.is_trusted(log, run, settings) else ()
    return configure.host_of(configure.changed(Settings(**{key: getattr(settings, key) for key in kept}), given)[0])


async def _measure(evaluator: Evaluator, programs: list[str], repeats: int, workers: int) -> dict[str, Outcome]:
    """Each program's mean score, or its first failure. They take turns, and get the same seeds."""
    outcomes: dict[str, list[Outcome]] = {program: [] for program in programs}
    trials = (Trial(program, seed) for seed in range(repeats) for program in programs)

    async def work() -> None:
        for trial in trials:
            if all(each.score is not None for each in outcomes[trial.code]):
                outcomes[trial.code].append(await evaluator.evaluate(trial))

    await asyncio.gather(*(work() for _ in range(workers)))
    return {
        program: next((each for each in found if each.score is None), None)
        or Outcome("scored", fmean(each.score or 0 for each in found))
        for program, found in outcomes.items()
    }


def _judged(change: Change, judge: Judge, whole: float, without: Outcome, partly: bool) -> Change:
    verdict = "needed" if judge.improves(whole, without.score) else "not needed"
    return msgspec.structs.replace(
        change,
        verdict="harmful" if judge.improves(without.score, whole) else verdict,
        partly=partly,
        status=without.status,
        score=without.score,
        loss=None if without.score is None else judge.gain(whole, without.score),
    )
