"""What a coding agent has done for a candidate."""

from ....engine.state.state import State
from ....eventlog import events as ev
from ... import text
from ..data.candidates import Details
from . import lines
from .describe import call_facts
from .lines import Line, heading, joined, line, plain
from .theme import BAD, FAINT, STRONG, WARN


def used_agent(found: Details) -> bool:
    return any(isinstance(event, ev.AgentStarted) for event in found.events)


def steps(run: State, found: Details) -> list[Line]:
    """Its calls and trials in order, each with what came back."""
    shown: list[Line] = []
    calls, trials = enumerate(found.calls, 1), 0
    for event in found.events:
        match event:
            case ev.AgentStarted():
                shown.append(
                    joined([heading(event.agent), event.model, (f"up to {text.duration(event.seconds)}", FAINT)])
                )
            case ev.CallRequested():
                number, call = next(calls)
                waiting = ("waiting for the reply…" * (event.call in run.flight.calls), WARN)
                shown += ["", joined([heading(f"Call {number}"), *call_facts(call), waiting])]
                shown += plain(call.reply) if call.reply else plain(call.failure, WARN)
            case ev.TrialRequested():
                shown += ["", heading(f"Trial {(trials := trials + 1)}")]
            case ev.TrialFinished():
                verdict = lines.status(event.status) if event.score is None else (text.score(event.score), STRONG)
                shown[-1] = joined([heading(f"Trial {trials}"), verdict, (text.duration(event.seconds), FAINT)])
                shown += plain(run.texts[event.feedback])
            case ev.AgentRefused():
                shown += ["", *plain(f"Refused: {event.cause}", WARN)]
            case ev.AgentFinished():
                shown += ["", joined([heading("Finished"), (text.duration(event.seconds), FAINT)])]
                shown += plain(event.error, BAD) if event.error else plain(run.texts[event.plan])
    if (session := run.flight.agents.get(found.candidate)) and session.trial:
        shown.append(line(("evaluating…", WARN)))
    return shown
