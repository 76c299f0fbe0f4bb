"""What becomes of a run whose task has been edited since. Scores of two checkers are never mixed."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...eventlog import events as ev
from ...eventlog.texts import text_id
from ...words import counted
from ..errors import InputError
from ..settings import Settings
from ..state.limits import FINAL_EVALUATIONS
from ..state.state import State
from ..tasks.contract import LoadedTask
from ..tasks.evaluators import spec_of
from ..tasks.loading import reload_task
from ..tasks.recording import identities, without_crs

TaskPolicy = Literal["refuse", "rescore", "keep"]


def task_update(
    run: State, overrides: dict[str, Any], policy: TaskPolicy, allow_read: Iterable[str]
) -> tuple[LoadedTask, list[ev.Event]] | None:
    """The task as it is now and the events that bring it in, or None to go on with the recorded one."""
    if policy == "keep":
        if overrides:
            raise InputError("--keep-task goes on with the recorded task, so it takes no --set task.KEY.")
        return None
    try:
        recorded, loaded = run.task, reload_task(run.task, overrides, allow_read)
    except InputError as error:
        raise InputError(f"{error}{' Or add --keep-task to go on with the recorded task.' * (not overrides)}") from None
    if loaded is None:
        if overrides or policy == "rescore":
            raise InputError(f"The task is no longer at {recorded.source}, so only the recorded one can be used.")
        return None
    task = loaded.task
    if policy == "rescore" or (task != recorded and not _has_verdicts(run)):
        return loaded, [ev.TaskChanged(task), ev.ScoresWithdrawn()]
    edited = _edited(recorded, task)
    if edited or (spec_of(task).scoring(), task.stages) != (spec_of(recorded).scoring(), recorded.stages):
        raise InputError(
            f"The task has changed since run '{run.name}' was scored ({', '.join(edited[:5]) or 'its settings'})."
            " Add --rescore to evaluate every program again with the task as it is now,"
            " or --keep-task to go on with the recorded one. A file that decides no score can go in .evologignore."
        )
    task = _with_files_of(recorded, task)
    now, then = ((msgspec.structs.replace(each, spec={}), spec_of(each)) for each in (task, recorded))
    return None if now == then else (replace(loaded, task=task), [ev.TaskChanged(task)])


def _edited(recorded: ev.Task, task: ev.Task) -> list[str]:
    """What decided the recorded scores and is different now. New files, such as an exported program, do not count."""
    then, now = identities(recorded), identities(task)

    def is_same(name: str) -> bool:
        path = Path(task.source, name)
        if name not in now:  # If it is still there, it has been declared not to matter.
            return name in task.files or path.exists()
        if "identities" in recorded.spec or name not in recorded.files:
            return False
        # A format 1 log has text without byte order marks and CRs, and all of a config where only some keys count.
        is_config = name in task.spec["identities"] and not name.endswith(".py")
        return is_config or (path.is_file() and then[name] == text_id(without_crs(path.read_bytes())))

    return [name for name in then if then[name] != now.get(name) and not is_same(name)]


def _with_files_of(recorded: ev.Task, task: ev.Task) -> ev.Task:
    """The task's present description and limits, among the files that the recorded scores came from."""
    now = identities(task)
    data = {name: file for name, file in recorded.data.items() if name in now}
    data |= {name: file for name, file in task.data.items() if name not in now and name not in recorded.files}
    kept = ("fingerprint", "files", "links", "executables", "empty_folders", "allowed")
    spec = {key: value for key, value in task.spec.items() if key != "identities"}
    spec |= {key: recorded.spec[key] for key in ("identities", "code") if key in recorded.spec}
    return msgspec.structs.replace(task, data=data, spec=spec, **{name: getattr(recorded, name) for name in kept})


def _has_verdicts(run: State) -> bool:
    return any(candidate.code and candidate.status != "pending" for candidate in run.candidates)


def require_room_to_rescore(run: State, settings: Settings) -> None:
    """Scores are withdrawn only if the stop rules leave room to give them all again."""
    programs = [each for each in run.candidates if each.code and each.status != "duplicate"]
    scored = counted(len(programs), "program")
    evaluations = run.usage.full_evaluations + sum(max(1, each.evaluations) for each in programs)
    evaluations += FINAL_EVALUATIONS if run.noisy else 1
    seconds = math.ceil(run.elapsed + 1.5 * sum(each.seconds for each in programs) / settings.workers + 1)
    if settings.max_evals is not None and settings.max_evals < evaluations:
        raise InputError(f"Scoring {scored} again needs --max-evals {evaluations} or more.")
    if settings.max_time is not None and settings.max_time < seconds:
        raise InputError(f"Scoring {scored} again needs about --max-time {seconds}s or more.")
