"""The fold: the one place where an event changes the state, in the live engine too."""

from ...eventlog import events as ev
from ...eventlog.records import Record
from .state import State
from .steps import STEPS

_OFF_THE_CLOCK = frozenset({ev.RunStarted, ev.RunForked, ev.EngineStarted, ev.ProbeFinished})
# Neither a crash nor a raised budget may change what the search does next, so these take no decision number.
# Nor do the allocator's decisions, so that runs with one seed compare in pairs across allocators.
_UNNUMBERED = frozenset({
    *(ev.PromptOffered, ev.CallRequested, ev.EvaluationRequested, ev.ScriptRequested),
    *(ev.AgentStarted, ev.AgentRefused, ev.TrialRequested),
    *(ev.Allocated, ev.Diagnosed, ev.GeneMeasured, ev.Warned, ev.SearchEnded, ev.WinnerChecked, ev.RunFinished),
})  # fmt: skip
_NUMBERED = frozenset(kind for kind in ev.EVENT_TYPES.values() if kind.decision) - _UNNUMBERED


def apply(run: State, record: Record) -> None:
    event, time = record.event, record.time
    kind = type(event)
    if run.status == "running" and time > run.time and kind not in _OFF_THE_CLOCK:
        run.elapsed += time - run.time
    run.seq, run.time = record.seq, time
    run.events += 1
    if kind in _NUMBERED and not (type(event) is ev.PolicyChanged and event.policy == run.settings.allocator):
        run.decisions += 1
    if step := STEPS.get(kind):
        step(run, event)
