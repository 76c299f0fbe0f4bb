"""A coding agent at work on a candidate. Its calls to the model are ordinary calls."""

from .base import Event, TextId
from .calls import Prompt
from .candidates import Status


class AgentStarted(Event, frozen=True):
    decision = True
    candidate: int
    agent: str
    model: str
    prompt: TextId
    seconds: float
    """Its time limit."""
    base: TextId | None = None
    """The program that it starts from."""


class AgentAsked(Event, frozen=True):
    """It wants to call the model. A `call_requested` or an `agent_refused` follows."""

    candidate: int
    system: Prompt
    user: Prompt
    """The conversation, as one JSON message a line."""
    size: int
    max_tokens: int | None = None


class AgentTried(Event, frozen=True):
    """It wants a program evaluated. A `trial_requested` or an `agent_refused` follows."""

    candidate: int
    code: TextId


class AgentRefused(Event, frozen=True):
    decision = True
    candidate: int
    cause: str


class TrialRequested(Event, frozen=True):
    """It counts against `max_evals`, and its score never ranks the candidate."""

    decision = True
    candidate: int
    code: TextId
    seed: int


class TrialFinished(Event, frozen=True):
    candidate: int
    status: Status
    seconds: float
    score: float | None = None
    feedback: TextId | None = None
    """All that the agent was told."""


class AgentFinished(Event, frozen=True):
    candidate: int
    seconds: float
    code: TextId | None = None
    plan: TextId | None = None
    output: TextId | None = None
    error: str = ""
    """Why there is no program."""
    fault: bool = False
    """Whether it failed before any model answered it, so that the set-up is to blame. This stops the run."""
