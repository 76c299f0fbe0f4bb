"""Coding agents. A session may have been dropped by the time that news of it arrives."""

from ....eventlog import events as ev
from ..agents import AgentWork, Session
from ..state import State
from .registry import step
from .run import fail


@step
def _agent_started(run: State, event: ev.AgentStarted) -> None:
    run.flight.agents[event.candidate] = Session(event)
    run.flight.since[f"agent {event.candidate}"] = run.time
    run.work[event.candidate].agent = AgentWork()


@step
def _agent_asked(run: State, event: ev.AgentAsked) -> None:
    if session := run.flight.agents.get(event.candidate):
        session.asked, session.refusal = event, None
        if not session.calls:
            run.agent_overhead = event.size - len(run.texts.raw(session.started.prompt))


@step
def _agent_tried(run: State, event: ev.AgentTried) -> None:
    if session := run.flight.agents.get(event.candidate):
        session.tried, session.refusal = event, None


@step
def _agent_refused(run: State, event: ev.AgentRefused) -> None:
    session, work = run.flight.agents[event.candidate], run.work[event.candidate].agent
    if work and not session.calls and session.asked:
        work.never_called = event.cause
    session.asked, session.tried, session.refusal = None, None, event


@step
def _trial_requested(run: State, event: ev.TrialRequested) -> None:
    session = run.flight.agents[event.candidate]
    session.tried, session.trial = None, event
    session.trials += 1
    run.usage.full_evaluations += 1


@step
def _trial_finished(run: State, event: ev.TrialFinished) -> None:
    run.usage.evaluation_seconds += event.seconds
    session = run.flight.agents.get(event.candidate)
    if session and session.trial and (work := run.work[event.candidate].agent):
        if event.score is not None and run.beats(event.score, work.best_trial and work.best_trial[0]):
            work.best_trial = event.score, session.trial.code
        session.trial = None


@step
def _agent_finished(run: State, event: ev.AgentFinished) -> None:
    if run.flight.agents.pop(event.candidate, None) and (work := run.work[event.candidate].agent):
        del run.flight.since[f"agent {event.candidate}"]
        if event.fault:
            fail(run, event.error)
        else:
            work.finished = event
