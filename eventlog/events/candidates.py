"""A candidate is chosen, written and settled."""

from typing import Literal

from .base import Event, Part, TextId

Status = Literal[
    "pending",
    "scored",
    "invalid",
    "crashed",
    "timeout",
    "out_of_memory",
    "unparsable",
    "cut_off",
    "refused",
    "duplicate",
    "discarded",
]
NO_PROGRAM = frozenset({"unparsable", "cut_off", "refused"})
"""The statuses of a reply that gave no program."""
Tags = dict[str, int | float | str]


class Choice(Part, frozen=True, kw_only=True):
    """What a search method wants made next."""

    operator: str
    """`draft`, `improve`, `debug` or `crossover`."""
    reason: str
    parents: tuple[int, ...] = ()
    context: tuple[int, ...] = ()
    """Candidates whose programs the prompt shows beside the parents'."""
    memory: tuple[int, ...] = ()
    """Candidates whose plans and outcomes the prompt lists."""
    cue: str = ""
    """An instruction for this prompt alone."""
    model: str | None = None
    """The generator, if the method insists on one."""
    edit: Literal["diff", "rewrite"] | None = None
    """The form of reply to ask for, where the run's measurements decide that."""
    tags: Tags = {}
    """The method's own notes, such as an island. They come back on the candidate."""


class Guidance(Part, frozen=True):
    """What the gene policy adds to a system prompt. With no text, the candidate is a control for the gene."""

    gene: str
    text: TextId | None = None


class CandidateChosen(Event, frozen=True):
    decision = True
    candidate: int
    method: str
    model: str | None
    choice: Choice
    guidance: Guidance | None = None


class CandidateRerouted(Event, frozen=True):
    """Its model left the run before it had replied."""

    decision = True
    candidate: int
    model: str


class CandidateWritten(Event, frozen=True):
    decision = True
    candidate: int
    code: TextId
    digest: str
    """Equal for programs that differ only in blanks."""
    plan: TextId | None = None
    picked: str = ""
    """Which of several proposals it is, and why."""


class CandidateSettled(Event, frozen=True):
    """A candidate's verdict. A re-check can give it a later one that replaces this."""

    decision = True
    candidate: int
    status: Status
    score: float | None = None
    spread: float | None = None
    """The standard deviation of the measurements of a noisy score."""
    feedback: TextId | None = None
    counted: bool = True
    """False if no model replied, so that it costs no budget."""
    new_best: bool | None = None
    """Whether it is, or stays, the best program. None leaves that to its score."""
    repeats: int = 0
    """How many fresh measurements its score is the mean of. With none, the score is that of its first."""
    margin: float | None = None
    """Half the width of the 95% interval around that mean."""


class BestChanged(Event, frozen=True):
    decision = True
    candidate: int | None
    score: float | None
