"""Strategy genes. The events whose type starts with `gene_`, of all runs together, are the library."""

from typing import Literal

from .base import Event, Part, TextId

NO_RUN = ""
"""The `run` of what the `genes` commands record. No run can have this name."""

Intent = Literal["repair", "optimize", "innovate"]
Standing = Literal["unvalidated", "on trial", "solid", "rejected", "retired"]
Tally = tuple[int, int, int, int, int]
"""How many candidates passed 0, 1, 2, 3 and all 4 checkpoints."""


class Evidence(Part, frozen=True):
    """Sums over batches of candidates with a gene and of their controls. Each batch is compared within itself."""

    treated: Tally = (0, 0, 0, 0, 0)
    controls: Tally = (0, 0, 0, 0, 0)
    weight: float = 0.0
    difference: float = 0.0
    """Each batch's difference in pass rate, times its weight."""
    treated_leverage: float = 0.0
    control_leverage: float = 0.0
    """What each arm's variance adds to that of `difference`."""


class Listing(Part, frozen=True):
    """A gene's place in the library."""

    gene: str
    text: TextId
    """Its asset, as JSON."""
    standing: Standing
    source: str | None = None
    evidence: Evidence = Evidence()


class GenesSeen(Event, frozen=True):
    """What a run found new in the library, as of the log's event `upto`. Its decisions rest on these alone."""

    upto: int
    listings: tuple[Listing, ...]
    gone: tuple[str, ...] = ()
    """Genes of the log that the run was in before."""


class Finding(Part, frozen=True):
    kind: Literal["error", "failed cases", "stagnation", "breakthrough"]
    detail: str
    candidates: tuple[int, ...] = ()


class GeneScanned(Event, frozen=True):
    decision = True
    findings: tuple[Finding, ...]
    reason: str


class GeneSignalled(Event, frozen=True):
    decision = True
    signals: tuple[str, ...]
    reason: str


class GeneIntended(Event, frozen=True):
    decision = True
    intent: Intent
    finding: Finding
    source: str | None
    """The gene to revise."""
    reason: str


class GeneMutated(Event, frozen=True):
    """A model wrote a gene. With `pairs`, it is on trial for at most that many."""

    decision = True
    gene: str
    text: TextId
    source: str | None
    reason: str
    pairs: int = 0
    document: TextId | None = None
    """What it was distilled from."""


class Pair(Part, frozen=True):
    """Two candidates from one prompt, and the checkpoints that each passed."""

    treated: int
    control: int
    treated_passed: int
    control_passed: int


class GeneValidated(Event, frozen=True):
    decision = True
    gene: str
    against: str | None
    task: str
    signals: tuple[str, ...]
    pairs: tuple[Pair, ...]
    odds: float
    """The evidence for a gain. A gene that changes nothing reaches x with a chance of at most 1/x."""
    accepted: bool
    reason: str
    runs: tuple[str, ...] = ()
    """Those that hold the pairs, if this event's own does not."""


class GeneSolidified(Event, frozen=True):
    decision = True
    gene: str
    reason: str


class GeneAbandoned(Event, frozen=True):
    """The six stages broke off before a verdict."""

    decision = True
    reason: str


class GeneMeasured(Event, frozen=True):
    """A batch of candidates that no earlier event has reported."""

    decision = True
    gene: str
    treated: Tally
    controls: Tally
    reason: str


class GeneRetired(Event, frozen=True):
    decision = True
    gene: str
    reason: str


class GeneCompared(Event, frozen=True):
    """The run begins with `rounds` children of its initial program under each form of guidance."""

    gene: str
    conditions: dict[str, TextId | None]
    rounds: int
    reason: str


class GeneImported(Event, frozen=True):
    """An asset from a file, with every field that it had. Only a gene has a `gene`."""

    kind: str
    text: TextId
    reason: str
    gene: str | None = None
    source: str | None = None
