"""What search methods, allocators and the other policies have in common.

A policy is a Struct whose fields are its memory. Its hooks fold events into that memory, and nothing else may
change it. Its other methods decide: they read the run and their own fields, draw on `rng`, and do no I/O.
"""

from random import Random
from typing import Any, ClassVar

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ..prompts.calls import Ask
from ..state.state import Candidate, State, Work


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A policy's settings, which users reach as `--set NAME.FIELD=VALUE`."""


class Script(msgspec.Struct, frozen=True):
    """A function of untrusted Python to call in the sandbox. The policy's `computed` gets the result."""

    purpose: str
    code: str
    function: str
    args: list[Any]


Action = ev.Event | Ask | Script


class Policy(msgspec.Struct):
    name: ClassVar[str] = ""
    observes: ClassVar[tuple[type[ev.Event], ...]] = (ev.Event,)
    """The events that `observe` is given. Naming fewer makes a replay quicker."""
    options: Options = Options()

    def notes(self, run: State) -> list[str]:
        """What to tell the user at the start, such as a part that is off for want of a model."""
        return []

    def act(self, run: State, rng: Random) -> Action | None:
        """A decision of the policy's own accord. It is asked again after every event, so this must be cheap.

        A question that the budget does not allow is dropped.
        """
        return None

    def busy(self, run: State) -> bool:
        """Whether `act` must wait. A policy that overrides this must not ask again what it has in flight."""
        return run.awaits(self.name)

    def sense(self, log: Log, run: State) -> ev.Event | None:
        """What the policy needs from other runs, as an event, so that a replay sees the same.

        It is the one method that may read the log. It is called once a turn, and never in a replay.
        """
        return None

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        """A candidate was chosen, by any method."""

    def settled(self, run: State, candidate: Candidate) -> None:
        """A candidate got its verdict. A policy that joins late gets this for all earlier ones, and no other hook."""

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        """A change that bears this policy's name was recorded."""

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        """The policy's question was answered. The reply is empty if the model turned it down."""

    def computed(self, run: State, script: ev.ScriptRequested, result: ev.ScriptFinished) -> None:
        """The policy's script has run."""

    def observe(self, run: State, event: ev.Event) -> None:
        """Any event of the kinds in `observes`, for what the other hooks do not cover."""


class Contributor(Policy):
    """A policy that adds to the search: candidates of its own, or guidance for the method's."""

    def conclude(self, run: State) -> ev.Event | None:
        """What follows at no cost. It is asked even in a pause and as the run ends."""
        return None

    def propose(self, run: State, rng: Random) -> ev.CandidateChosen | None:
        """A candidate that goes before the search method's."""
        return None

    def suggest(self, run: State) -> ev.Choice | None:
        """A choice that goes before the search method's, and is then routed and prompted as one of those is."""
        return None

    def blocks(self, run: State) -> bool:
        """Whether new candidates must wait for a request of its own."""
        return False

    def polish(self, run: State, rng: Random) -> ev.CandidateChosen | None:
        """A free candidate for after the search has ended, before the winner's re-check."""
        return None

    def guidance(self, run: State, model: str, rng: Random) -> ev.Guidance | None:
        """An addition to the system prompt of a candidate that the search method has chosen."""
        return None

    def allocate(self, run: State, work: Work) -> ev.Allocated | None:
        """The evaluation that a candidate of its own must have, whatever the allocator would say."""
        return None
