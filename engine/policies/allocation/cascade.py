"""The fixed cascade: a baseline that learns nothing."""

from random import Random
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from ....eventlog import events as ev
from ...settings import Share
from ...state.state import Candidate, State, Work
from .allocator import in_full
from .probes import Reference, fixed_probe, is_early
from .protocol import Probe, ProtocolOptions, Rejecting, Vote, has_partial


class CascadeOptions(ProtocolOptions, frozen=True):
    share: Share = 0.11
    """The share of the cases to run first, for a task that has no stages."""
    tolerance: Annotated[float, Meta(ge=0)] = 0.1
    """A candidate goes on if it is within this share of what the best scored on the same."""
    thresholds: tuple[float, ...] = ()
    """The scores needed after each partial evaluation, in place of `tolerance`."""


class Cascade(Rejecting):
    name: ClassVar[str] = "cascade"
    options: CascadeOptions = CascadeOptions()
    reference: Reference = msgspec.field(default_factory=Reference)

    def allocate(self, run: State, work: Work, rng: Random) -> ev.Allocated:
        if not has_partial(run.task):
            return in_full(work, "the task has no cases or stages to judge it by")
        probe = fixed_probe(run, work, self.options.share)
        return self.arbitrate(run, work, probe, self._vote(run, work, probe))

    def observe(self, run: State, event: ev.Event) -> None:
        super().observe(run, event)
        self.reference.observe(run, event)

    def settled(self, run: State, candidate: Candidate) -> None:
        super().settled(run, candidate)
        self.reference.settled(run, candidate)

    def _vote(self, run: State, work: Work, probe: Probe | None) -> Vote:
        if not work.results:
            return Vote("partial", "a first look")
        last, thresholds = work.results[-1], self.options.thresholds
        what, needed = self.reference.compare(run, last)
        if (step := last.stage if is_early(run, last) else 1) <= len(thresholds):
            needed = thresholds[step - 1]
        elif needed is not None:
            needed -= run.merit(self.options.tolerance * abs(needed))
        reason = f"{what} scored {last.score:.6g}, and "
        reason += "there is nothing to compare with" if needed is None else f"{needed:.6g} is needed"
        return Vote("reject" if run.beats(needed, last.score) else "partial" if probe else "full", reason)
