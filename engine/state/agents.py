"""What is known of a coding agent's work on one candidate."""

import msgspec

from ...eventlog import events as ev

CODER = "coder"
"""The asker of an agent's calls."""

AgentRequest = ev.AgentStarted | ev.AgentRefused | ev.TrialRequested


class Session(msgspec.Struct):
    started: ev.AgentStarted
    calls: int = 0
    trials: int = 0
    asked: ev.AgentAsked | None = None
    tried: ev.AgentTried | None = None
    """What it has asked for and not yet been given or refused. It asks for one thing at a time."""
    trial: ev.TrialRequested | None = None
    refusal: ev.AgentRefused | None = None
    """Of the last thing that it asked for."""

    def grant_call(self) -> None:
        self.calls, self.asked = self.calls + 1, None

    def requests(self) -> list[AgentRequest]:
        return [each for each in (self.started, self.trial, self.refusal) if each]


class AgentWork(msgspec.Struct):
    """What outlasts a session."""

    best_trial: tuple[float, ev.TextId] | None = None
    finished: ev.AgentFinished | None = None
    never_called: str = ""
    """Why its first call was refused, if it was."""
