"""Trials of a task before anything is spent on it. They follow the initial program's first evaluation."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from ...eventlog import events as ev
from ..cluster.opening import reporting
from ..programs import bundle
from ..tasks.contract import Evaluator, Outcome, Trial
from ..tasks.evaluators import spec_of
from ..tasks.runner import visible_gpus

BROKEN = '")]} this program is broken on purpose, to see whether its score shows that\n'
SAME_SCORE = 0.05
"""Relative. Two scores of a noisy task are never quite equal."""

_USES_A_GPU = re.compile(
    r"\.cuda\b|[\"']cuda(:\d+)?[\"']|\b(import|from) (cupy|triton|jax|tensorflow|pycuda)\b|\bnvcc\b"
)
_UNREAD = (
    "The evaluation never opens the candidate's file, so every candidate would get the same result. "
    "It may use an installed copy or the original program instead, or fail before it gets that far."
)


async def preflight(
    evaluator: Evaluator, task: ev.Task, read: Callable[[ev.TextId], bytes], trial: Trial, initial: Outcome
) -> dict[str, str]:
    """Warnings by topic, given the initial program's trial and outcome. The topic `unread` is fatal to a search."""
    if initial.fault or initial.status in ("timeout", "out_of_memory"):
        return {}
    warnings = _about_the_score(task, initial) | _about_the_gpu(task, read, trial.code)
    if task.format == "repository":  # It makes sure itself that the edited files are used.
        return warnings
    code = bundle.join(dict.fromkeys(bundle.program_files(task), BROKEN))
    broken = await evaluator.evaluate(Trial(code, trial.seed, watch=True))
    if broken.concealed:
        warnings["hidden"] = (
            f"The task names {', '.join(broken.concealed[:5])}, which the sandbox hides. "
            "If it needs that, add --allow-read."
        )
    # A file that is moved before it is opened seems unread, and then the scores lie far apart.
    is_alike = broken.status == initial.status and math.isclose(broken.score or 0, initial.score or 0, rel_tol=0.5)
    if broken.unread and is_alike:
        said = f"\nThe evaluation said: {initial.feedback}" if initial.feedback else ""
        warnings["unread"] = " ".join([_UNREAD, warnings.pop("hidden", "")]).strip() + said
    elif broken.score is not None and initial.score is not None:
        is_better = (broken.score > initial.score) == (task.direction == "maximize")
        if is_better or math.isclose(broken.score, initial.score, rel_tol=SAME_SCORE):
            warnings["broken"] = (
                f"A deliberately broken program scores {broken.score:.6g}, and the initial one {initial.score:.6g}. "
                "Unless that is simply a poor start, the score does not depend on the candidate."
            )
    return warnings


def _about_the_score(task: ev.Task, initial: Outcome) -> dict[str, str]:
    settings = task.spec["settings"]
    names = settings.get("averaged") or [name for name in initial.metrics if name not in settings.get("features", ())]
    is_mean = (
        task.format in ("openevolve", "skydiscover") and settings.get("metric", "combined_score") not in initial.metrics
    )
    if not is_mean or len(names) < 2 or initial.score is None:
        return {}
    return {
        "mean": f"The evaluator returns no `combined_score`, so the score is the mean of {', '.join(names[:8])}, and "
        "more of each is better. To choose the score, return a `combined_score` or add --set task.metric=NAME."
    }


def _about_the_gpu(task: ev.Task, read: Callable[[ev.TextId], bytes], program: str) -> dict[str, str]:
    if spec_of(task).needs.gpu or not visible_gpus():
        return {}
    code = (read(task.files[name]).decode(errors="replace") for name in task.spec.get("code", ()) if name in task.files)
    if not any(map(_USES_A_GPU.search, (program, *code))):
        return {}
    return {
        "gpu": "The task looks for a GPU and this machine has one, but it is scored on the CPU. Add --gpu to use it."
    }


class Preflighted:
    """An evaluator that adds the trials to its first evaluation of the initial program."""

    def __init__(self, evaluator: Evaluator, task: ev.Task, read: Callable[[ev.TextId], bytes]) -> None:
        self._evaluator, self._task, self._read = evaluator, task, read
        self._initial = read(task.initial).decode(errors="replace") if task.initial else None

    @property
    def sandbox(self) -> dict[str, Any]:
        return self._evaluator.sandbox

    def reporting(self, post: Callable[[ev.Event], None]) -> AbstractContextManager[None]:
        return reporting(self._evaluator, post)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await self._evaluator.call(code, function, args, seed)

    async def evaluate(self, trial: Trial) -> Outcome:
        outcome = await self._evaluator.evaluate(trial)
        if trial.code != self._initial:
            return outcome
        warnings = await preflight(self._evaluator, self._task, self._read, trial, outcome)
        self._initial = None
        fault = warnings.pop("unread", outcome.fault)
        return replace(outcome, fault=fault, warnings=outcome.warnings | warnings)
