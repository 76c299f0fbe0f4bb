"""Scoring a task's initial program as a run would, without a log."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ..cluster.opening import on_waiting, open_evaluator
from ..config import configure
from ..config.overrides import Overrides, split_task
from ..tasks.contract import Trial
from .preflight import preflight


class DryRun(msgspec.Struct, frozen=True):
    task: str
    format: str
    direction: str
    sandbox: dict[str, Any]
    notes: list[str]
    status: str = "absent"
    """That of a candidate, or `absent` if the task has no initial program."""
    score: float | None = None
    seconds: float = 0.0
    metrics: dict[str, float] = {}
    cases: tuple[float | None, ...] = ()
    feedback: str = ""
    output: str = ""
    fault: str = ""
    warnings: list[str] = []


async def dry_run(
    source: str, evaluator: Path | None, config: Path | None, given: Overrides, tell: Callable[[str], None]
) -> DryRun:
    loaded = configure.load(source, evaluator, config, given)
    task, (settings, _) = loaded.task, configure.for_new_run(loaded.settings, split_task(given)[1])
    async with open_evaluator(task, loaded.contents.__getitem__, configure.host_of(settings)) as scorer:
        found = DryRun(task.name, task.format, task.direction, scorer.sandbox, loaded.notes)
        if task.initial is None:
            return found
        with on_waiting(scorer, tell):
            trial = Trial(loaded.contents[task.initial].decode(errors="replace"), seed=0)
            outcome = await scorer.evaluate(trial)
            warnings = await preflight(scorer, task, loaded.contents.__getitem__, trial, outcome)
        shared = {name: value for name, value in vars(outcome).items() if name in DryRun.__struct_fields__}
        shared["warnings"] = [*(outcome.warnings | warnings).values()]
        shared["seconds"] = round(outcome.seconds or 0, 4)
        return msgspec.structs.replace(found, **shared)
