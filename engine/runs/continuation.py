"""What a recorded run goes on with, when it is resumed or forked."""

from dataclasses import dataclass, field

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...words import counted
from ..config import configure, trust
from ..config.overrides import Overrides, differences, split_task
from ..errors import InputError
from ..policies.registry import Plugins
from ..settings import DEFAULT_BUDGET, Settings
from ..state.state import State
from .task_changes import TaskPolicy, require_room_to_rescore, task_update


@dataclass
class Plan:
    """All that is settled before an engine starts."""

    task: ev.Task
    settings: Settings
    plugins: Plugins
    notes: list[str]
    contents: dict[ev.TextId, bytes] = field(default_factory=dict)
    changes: list[ev.Event] = field(default_factory=list)
    own_folder: bool = False
    """Whether it was this user who named the task's folder."""
    preflight: bool = False
    """Whether the task is yet to be tried with a broken program."""


def continuation(log: Log, state: State, given: Overrides, changed_task: TaskPolicy) -> Plan:
    run = state.name
    if state.task.format == "imported":
        raise InputError(f"Run '{run}' was imported, and has no task to go on with. Start a run on its best program.")
    for_task, for_run = split_task(given)
    inherited, notes = trust.inherit(log, run, state.settings, for_run)
    settings, plugins = configure.changed(inherited, for_run)
    if not state.settings.prompted and settings.budget is None and settings.candidate_limit is not None:
        settings = msgspec.structs.replace(settings, budget=state.usage.proposed + DEFAULT_BUDGET)
        notes.append(f"The model gets the default budget of {DEFAULT_BUDGET}, on top of the mutations so far.")
    if state.settings.max_cost is None and settings.max_cost is not None and state.usage.unpriced_calls:
        unpriced = counted(state.usage.unpriced_calls, "earlier call")
        notes.append(f"--max-cost leaves out {unpriced} whose cost is unknown.")

    if settings.require != state.settings.require and changed_task != "rescore" and state.ranking:
        raise InputError("Earlier candidates were judged by another --require. Add --rescore to judge them again.")

    plan = Plan(state.task, settings, plugins, notes, preflight=changed_task == "rescore" or not state.ranking)
    if changes := differences(state.settings, settings):
        plan.changes.append(ev.SettingsChanged(msgspec.to_builtins(settings), changes))
    # A log from elsewhere does not get to name a folder to read.
    plan.own_folder = trust.knows_folder(log, run, state.task) or changed_task == "rescore" or bool(for_task)
    if plan.own_folder and (update := task_update(state, for_task, changed_task, settings.allow_read)):
        loaded, events = update
        if changed_task == "rescore":
            require_room_to_rescore(state, settings)
        plan.task, plan.contents = loaded.task, loaded.contents
        plan.changes += events
    return plan
