"""What becomes of a run whose task has been edited since. Scores of two checkers are never mixed."""

import math
from typing import Any, Literal

from ...eventlog import events as ev
from ...words import counted
from ..errors import InputError
from ..settings import Settings
from ..state.state import State
from ..tasks.contract import LoadedTask
from ..tasks.loading import reload_task

TaskPolicy = Literal["refuse", "rescore", "keep"]


def task_update(run: State, overrides: dict[str, Any], policy: TaskPolicy) -> tuple[LoadedTask, list[ev.Event]] | None:
    """The task as it is now and the events that bring it in, or None to go on with the recorded one."""
    if policy == "keep":
        if overrides:
            raise InputError("--keep-task goes on with the recorded task, so it takes no --set task.KEY.")
        return None
    try:
        recorded, loaded = run.task, reload_task(run.task, overrides)
    except InputError as error:
        raise InputError(f"{error}{' Or add --keep-task to go on with the recorded task.' * (not overrides)}") from None
    if loaded is None:
        if overrides or policy == "rescore":
            raise InputError(f"The task is no longer at {recorded.source}, so only the recorded one can be used.")
        return None
    task = loaded.task
    if policy == "rescore" or (task != recorded and not _has_verdicts(run)):
        return loaded, [ev.TaskChanged(task), ev.ScoresWithdrawn()]
    if (task.fingerprint, task.direction) == (recorded.fingerprint, recorded.direction):
        return None if task == recorded else (loaded, [ev.TaskChanged(task)])
    edited = [name for name, key in recorded.files.items() if task.files.get(name) != key]
    edited += [name for name, file in recorded.data.items() if task.data.get(name) != file]
    if not edited and not overrides and task.spec == recorded.spec and task.direction == recorded.direction:
        return None  # Only new files, such as an exported program, which the recorded task never used.
    raise InputError(
        f"The task has changed since run '{run.name}' was scored ({', '.join(edited[:5]) or 'its settings'})."
        " Add --rescore to evaluate every program again with the task as it is now,"
        " or --keep-task to go on with the recorded one."
    )


def _has_verdicts(run: State) -> bool:
    return any(candidate.code and candidate.status != "pending" for candidate in run.candidates)


def require_room_to_rescore(run: State, settings: Settings) -> None:
    """Scores are withdrawn only if the stop rules leave room to give them all again."""
    programs = [each for each in run.candidates if each.code and each.status != "duplicate"]
    scored = counted(len(programs), "program")
    evaluations = run.usage.full_evaluations + len(programs) + 1
    seconds = math.ceil(run.elapsed + 1.5 * sum(each.seconds for each in programs) / settings.workers + 1)
    if settings.max_evals is not None and settings.max_evals < evaluations:
        raise InputError(f"Scoring {scored} again needs --max-evals {evaluations} or more.")
    if settings.max_time is not None and settings.max_time < seconds:
        raise InputError(f"Scoring {scored} again needs about --max-time {seconds}s or more.")
