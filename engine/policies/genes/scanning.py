"""What a run shows that a gene could help with, and the signals that genes are matched against."""

import re
from collections import Counter
from functools import lru_cache

import msgspec

from ....eventlog import events as ev
from ...registry import reads_prompts
from ...state.state import CONFIRM, Candidate, State
from .evidence import original
from .gene import one_line

WINDOW = 12
RECURRING = 3
STALL = 15
"""Candidates without a new best that make a stagnation, and the next new best a breakthrough."""
LIMITS = ("timeout", "out_of_memory")
_DESCRIPTION = 4000

_RAISED = re.compile(r"\b\w{0,40}(?:Error|Exception)\b:.*|\berror\b.*")
_CASE = re.compile(r"^case \d+\W*", re.IGNORECASE)
_VARYING = re.compile(r"0x[0-9a-f]+|(?<![\w.])-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


class Outcome(msgspec.Struct, frozen=True):
    candidate: int
    error: str
    telling: bool
    """False in a trial or as a control, where guidance is withheld on purpose."""


class Watch(msgspec.Struct):
    """What the latest candidates came to."""

    window: int = WINDOW
    recent: list[Outcome] = []
    cases: tuple[int, int, int] = (-1, 0, 0)
    """The best program, how many cases it fails, and of how many."""
    stall: int = 0
    breakthrough: ev.Finding | None = None

    def settled(self, run: State, candidate: Candidate, telling: bool = True) -> None:
        if reads_prompts(candidate.model):
            outcome = Outcome(candidate.id, error_signature(run, original(run, candidate)), telling)
            self.recent = [*self.recent[1 - self.window :], outcome]
            self.stall += 1
            if candidate.id == run.best_id or candidate.was_best:
                if self.stall > STALL:
                    detail = f"candidate {candidate.id} ended a stall of {self.stall} candidates"
                    self.breakthrough = ev.Finding("breakthrough", detail, (candidate.id,))
                self.stall = 0

    def evaluated(self, run: State, result: ev.EvaluationFinished) -> None:
        leads = (
            run.improves(result.score, run.best_score) or result.candidate == run.best_id or result.reason == CONFIRM
        )
        if leads and result.kind == "full" and result.cases:
            nothing = (None, 0) if run.task.direction == "maximize" else (None,)
            self.cases = result.candidate, sum(each in nothing for each in result.cases), len(result.cases)

    def signals(self, run: State) -> tuple[str, ...]:
        """Those of the task, and of the run just now. A recurring one is never muted: that is when it is needed."""
        commonest = Counter(each.error for each in self.recent if each.error).most_common(WINDOW)
        task, errors = run.task, sorted(error for error, _ in commonest)
        states = {
            "log_error": errors,
            "perf_bottleneck": any(each in errors for each in LIMITS),
            "failed_cases": self._failed_cases(run),
            "stagnation plateau": _stagnation(run),
            "breakthrough": self._breakthrough(self.recent[0].candidate if self.recent else 0),
        }
        return (
            task_signal(run),
            f"language:{task.language}",
            f"about:{_about(task.description)}",
            *(word for words, holds in states.items() if holds for word in words.split()),
            *(f"errsig:{each}" for each in errors),
        )

    def findings(self, run: State, since: int = 0) -> list[ev.Finding]:
        """From candidate `since` on, the most pressing first."""
        fresh = [each for each in self.recent if each.telling and each.candidate >= since]
        failures: dict[str, list[int]] = {}
        for outcome in fresh:
            failures.setdefault(outcome.error, []).append(outcome.candidate)
        found = [
            ev.Finding("error", error, tuple(candidates[-WINDOW:]))
            for error, candidates in sorted(failures.items(), key=lambda item: -len(item[1]))
            if error and len(candidates) >= RECURRING
        ]
        settled_since = len(self.recent) >= WINDOW and self.recent[-WINDOW].candidate >= since
        slower = (self._failed_cases(run), _stagnation(run)) if settled_since else ()
        return [*found[:RECURRING], *filter(None, (self._breakthrough(since), *slower))]

    def _breakthrough(self, since: int) -> ev.Finding | None:
        return self.breakthrough if self.breakthrough and self.breakthrough.candidates[0] >= since else None

    def _failed_cases(self, run: State) -> ev.Finding | None:
        candidate, failed, total = self.cases
        if not failed or run.best is None or run.best.id != candidate:
            return None
        return ev.Finding("failed cases", f"the best program scores nothing on {failed} of {total} cases", (candidate,))


def task_signal(run: State) -> str:
    return f"task:{one_line(run.task.name).replace('|', ' ')}"


def error_signature(run: State, candidate: Candidate) -> str:
    """What failures of one kind have in common: the error's line, without its numbers. Empty if it did not fail."""
    if candidate.status in LIMITS:
        return candidate.status
    if not candidate.buggy and candidate.status not in ev.NO_PROGRAM:
        return ""
    feedback = run.texts[candidate.feedback].strip()
    raised = _RAISED.findall(feedback[-2000:])
    line = raised[-1] if raised else _CASE.sub("", feedback[:400].partition("\n")[0])
    return one_line(_VARYING.sub("N", line).replace("|", " "), 100) or candidate.status


@lru_cache(maxsize=8)
def _about(description: str) -> str:
    return one_line(description, _DESCRIPTION)


def _stagnation(run: State) -> ev.Finding | None:
    best, maximum = run.best, run.task.max_score
    if best is None or run.stall < STALL or (maximum is not None and not run.improves(maximum, best.score)):
        return None
    return ev.Finding("stagnation", f"nothing has beaten candidate {best.id}", (best.id,))
