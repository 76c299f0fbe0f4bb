"""A language model as a generator."""

from random import Random

from ...eventlog import events as ev
from ..prompts import calls
from ..prompts.operators import prompt_for
from ..state.state import State, Work
from . import proposals
from .generator import Generator, written


class LanguageModel(Generator):
    def affordable(self, run: State, chosen: ev.CandidateChosen) -> bool:
        assert chosen.model
        return run.settings.max_cost is None or calls.request(run, prompt_for(run, chosen, chosen.model)) is not None

    def request(self, run: State, work: Work) -> ev.CallRequested | None:
        return calls.request(run, proposals.question(run, work))

    def ready(self, work: Work) -> bool:
        return bool(work.replies or work.refusal)

    def conclude(self, run: State, work: Work, rng: Random) -> ev.Event | None:
        if work.replies:
            return None if self._calls_again(run, work) else self._use_replies(run, work)
        if work.refusal and not self._can_shorten(run, work):
            cause = run.texts.put(work.refusal[1].cause)
            return ev.CandidateSettled(work.candidate, "discarded", feedback=cause, counted=False)
        return None

    def _use_replies(self, run: State, work: Work) -> ev.Event:
        try:
            return written(run, work, *proposals.pick(run, work))
        except proposals.Unfinished as error:
            return ev.CandidateSettled(work.candidate, error.status, feedback=run.texts.put(str(error)))

    def _calls_again(self, run: State, work: Work) -> bool:
        """Once a call is turned down or money runs out, the replies in hand must do."""
        if not proposals.wants_call(run, work) or (work.refusal and not self._can_shorten(run, work)):
            return False
        return run.settings.max_cost is None or bool(run.flight.calls) or self.request(run, work) is not None

    def _can_shorten(self, run: State, work: Work) -> bool:
        assert work.refusal
        refused, failure = work.refusal
        if failure.kind != "too_long":
            return False
        again = self.request(run, work)
        return again is None or again.size < refused.size or (again.max_tokens or 0) < (refused.max_tokens or 0)
