"""Free tuning: idle workers try other values for the best program's constants, and the winner is cleaned up."""

import math
from random import Random
from typing import ClassVar

from ....analysis.judgement import ROUNDING
from ....eventlog import events as ev
from ....words import counted
from ...generators.mutate.mutations import apply_changes
from ...generators.mutate.sites import Change
from ...generators.tune import optimizer
from ...generators.tune.constants import changes_at, constants_of
from ...generators.tune.generator import CHANGES, encoded
from ...programs.edits import fingerprint
from ...programs.regions import join_lines, split_lines
from ...programs.statements import parse
from ...registry import TUNE
from ...settings import Count
from ...state import limits
from ...state.state import CLEANUP, Candidate, State, Work
from ..allocation.allocator import in_full
from ..policy import Contributor, Options
from .cleanup import undo_steps

OVERTIME = 0.1
"""The share by which tuning the last leader may lengthen a run, and so may cleaning up."""
MIN_CLEANUP_SECONDS = 5.0
USUAL_CALL_SECONDS = 10.0


class TuneOptions(Options, frozen=True):
    tries: Count = 100
    """The most evaluations for tuning one program, and for cleaning up."""


class Tuner(Contributor):
    name: ClassVar[str] = TUNE
    options: TuneOptions = TuneOptions()
    base: int | None = None
    """The leader that `scores` are of."""
    scores: dict[str, float | None] = {}
    """By the changes to it."""
    finished: int | None = None
    tried: int = 0
    cleanups: list[int] = []
    """The candidates that have cleaned up since the search last went on."""

    def notes(self, run: State) -> list[str]:
        timed = run.settings.tune == "on" and run.task.baseline is not None
        return ["Tuning is off, as it would disturb the timing of other candidates."] * timed

    def act(self, run: State, rng: Random) -> ev.Event | None:
        base = _leader(run) if _tunes(run) else None
        if base is None or base.id == self.finished or not _has_idle_worker(run) or not self._may_spend(run, base):
            return None
        if not constants_of(run.texts[base.code]):
            return None
        scores = self.scores if self.base == base.id else {}
        if len(scores) < self.options.tries and (changes := _next_changes(run, base, scores)):
            reason = f"try {len(scores) + 1} at the constants of candidate {base.id}"
            return _chosen(run, base, reason, {CHANGES: changes})
        result = f"moved the score from {base.score:.10g} to {run.best_score:.10g}" if run.best_id != base.id else ""
        reason = f"Tuning candidate {base.id} {result or 'gained nothing'}, in {counted(len(scores), 'evaluation')}."
        return ev.PolicyChanged(self.name, "tuned", reason, {"candidate": base.id})

    def polish(self, run: State, rng: Random) -> ev.CandidateChosen | None:
        """Each change is undone in turn. The loop keeps the result if it scores no worse."""
        best, done = run.best, [run.candidates[each] for each in self.cleanups]
        if best is None or not _is_free(run) or len(done) >= self.options.tries:
            return None
        if done and best.id not in (done[0].parent, *self.cleanups):  # The winner that it was cleaning has fallen.
            return None
        seconds = sum(each.seconds for each in done) + best.seconds_each
        if run.settings.tune == "auto" and seconds > max(MIN_CLEANUP_SECONDS, OVERTIME * run.elapsed):
            return None
        steps = undo_steps(run, run.candidates[done[0].parents[0]] if done else best)
        if any(int(each.tags[CLEANUP]) > len(steps) for each in done):  # The end of a series, as after --rescore.
            return None
        kept = steps[int(best.tags[CLEANUP]) - 1].start if best.id in self.cleanups else math.inf
        code, begun = join_lines(split_lines(run.texts[best.code])), int(done[-1].tags[CLEANUP]) if done else 0
        for number, step in enumerate(steps[begun:], begun + 1):
            if step.end <= kept and step.start < kept and _is_worth_trying(run, code, step):
                reason = "the best program without a change that its score may not need"
                return _chosen(run, best, reason, {CHANGES: encoded([step]), CLEANUP: number})
        return None

    def allocate(self, run: State, work: Work) -> ev.Allocated | None:
        """An allocator might pay a model for its decision, and the optimizer needs a score."""
        return in_full(work, "the tuner needs a score") if run.candidates[work.candidate].model == TUNE else None

    def _may_spend(self, run: State, base: Candidate) -> bool:
        settings = run.settings
        if limits.spare_evaluations(run) <= 0 or 2 * self.tried >= (settings.max_evals or math.inf):
            return False
        if settings.tune == "on":
            return True
        if any(run.candidates[each].code is None for each in run.work):
            # The other workers must be able to keep up with the replies.
            call = run.usage.call_seconds / run.usage.calls if run.usage.calls else USUAL_CALL_SECONDS
            return settings.call_slots * base.seconds_each <= (settings.workers - 1) * call
        in_overtime = run.elapsed + base.seconds_each <= (1 + OVERTIME) * base.settled_at[1]
        return in_overtime and limits.spent(run) is not None

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        self.finished = change.detail.get("candidate")

    def settled(self, run: State, candidate: Candidate) -> None:
        if CLEANUP in candidate.tags:
            self.cleanups.append(candidate.id)
            return
        self.cleanups = []
        if candidate.model == TUNE:
            if candidate.parent != self.base:
                self.base, self.scores = candidate.parent, {}
            self.scores[str(candidate.tags.get(CHANGES))] = candidate.score
            self.tried += 1


def _is_free(run: State) -> bool:
    """Whether further evaluations cost nothing, disturb nothing, and may differ from run to run."""
    settings, task = run.settings, run.task
    if task.baseline is not None or settings.on_demand:
        return False
    if settings.tune == "on":
        return True
    # With the network, an evaluator may call a service that bills. A noisy score is often a time.
    costly = settings.max_evals is not None or task.format == "function" or settings.allow_network
    return not (costly or settings.sequential or run.noisy)


def _tunes(run: State) -> bool:
    settings = run.settings
    return (settings.tune == "on" or (settings.search == "auto" and settings.prompted)) and _is_free(run)


def _has_idle_worker(run: State) -> bool:
    """It makes one try at a time, and leaves a worker free for the next reply."""
    written = [each for each in map(run.candidates.__getitem__, run.work) if each.code or each.model == TUNE]
    spare = run.settings.workers - 1 or run.settings.tune == "on"
    return len(written) < spare and not any(each.model == TUNE for each in written)


def _leader(run: State) -> Candidate | None:
    """The best program as it was before tuning. None if nothing is left to gain."""
    best, maximum = run.best, run.task.max_score
    if best is None or (maximum is not None and not run.improves(maximum, best.score)):
        return None
    return run.candidates[best.parents[0]] if best.model == TUNE and CLEANUP not in best.tags else best


def _next_changes(run: State, base: Candidate, scores: dict[str, float | None]) -> str | None:
    """Each leader's constants are taken in another order, as the next leader may come before all have been tried."""
    if base.score is None:
        return None
    constants, known = constants_of(run.texts[base.code]), {encoded([]): base.score, **scores}

    def loss(point: optimizer.Point) -> float:
        if (changes := encoded(changes_at(constants, point))) not in known:
            raise optimizer.UntriedError(changes)
        return math.inf if (score := known[changes]) is None else -run.merit(score)

    order = Random(f"{run.settings.seed} {base.id}").sample(range(len(constants)), len(constants))
    try:
        optimizer.minimize(loss, order, max(ROUNDING * abs(base.score), run.judge.noise))
    except optimizer.UntriedError as untried:
        return str(untried)
    return None


def _is_worth_trying(run: State, code: str, step: Change) -> bool:
    undone = apply_changes(code, [step]).code
    return fingerprint(undone) not in run.programs and (parse(undone) is not None or parse(code) is None)


def _chosen(run: State, parent: Candidate, reason: str, tags: ev.Tags) -> ev.CandidateChosen:
    choice = ev.Choice(operator="improve", parents=(parent.id,), reason=reason, tags=tags)
    return ev.CandidateChosen(len(run.candidates), TUNE, TUNE, choice)
