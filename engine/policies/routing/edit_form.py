"""With `edit = auto`, each model is asked for the form of reply that has brought scored programs most cheaply."""

from typing import ClassVar

import msgspec

from ....eventlog import events as ev
from ...prompts.edit_form import Form, base_program, editable_lines, usual_form
from ...registry import is_model
from ...state.state import Candidate, State
from ..policy import Policy

SHORT_PROGRAM = 40
"""Up to this many lines, a rewrite is no longer than edits and fails less, so there is nothing to measure."""
WINDOW = 50
"""The replies that count. Once a form's have passed out of it, that form is tried again."""
TRIALS = 3
INPUT_WEIGHT = 0.2
"""The usual price of an input token, where an output token costs 1."""
CHARACTERS_PER_TOKEN = 4


class Attempt(msgspec.Struct, array_like=True):
    model: str
    form: str
    cost: float = 0.0
    """In output tokens, which need no price and do not depend on what happened to be cached."""
    scored: bool = False


class EditForm(Policy):
    name: ClassVar[str] = "edit-form"
    observes: ClassVar[tuple[type[ev.Event], ...]] = (ev.CallAnswered,)
    pending: dict[int, Attempt] = {}
    recent: list[Attempt] = []

    def choose(self, run: State, choice: ev.Choice, model: str) -> Form | None:
        """None leaves it to the settings and the program's length."""
        if run.settings.edit != "auto" or not choice.parents or not is_model(model):
            return None
        code = base_program(run, choice)
        if (lines := editable_lines(code)) <= SHORT_PROGRAM:
            return None
        usual = usual_form(run, choice)
        other: Form = "diff" if usual == "rewrite" else "rewrite"
        price = self._price(model, usual)
        rewrite_tokens = len(code) * lines / (code.count("\n") + 1) / CHARACTERS_PER_TOKEN
        if price is None or (other == "rewrite" and rewrite_tokens >= price):
            return usual
        if (other_price := self._price(model, other)) is not None:
            return other if other_price < price else usual
        begun = sum((each.model, each.form) == (model, other) for each in (*self.recent, *self.pending.values()))
        return other if begun < TRIALS else usual

    def _price(self, model: str, form: Form) -> float | None:
        """The cost of a scored program, once it has been measured. Half a success keeps it finite."""
        attempts = [each for each in self.recent if (each.model, each.form) == (model, form)]
        if len(attempts) < TRIALS:
            return None
        return sum(each.cost for each in attempts) / max(0.5, sum(each.scored for each in attempts))

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        if choice.edit and candidate.model:
            self.pending[candidate.id] = Attempt(candidate.model, choice.edit)

    def observe(self, run: State, event: ev.Event) -> None:
        if not isinstance(event, ev.CallAnswered) or event.candidate not in self.pending:
            return
        for call, _ in run.work[event.candidate].replies:
            if call.call == event.call:  # Otherwise it answers a policy's question about the candidate.
                read = event.input_tokens or call.size / CHARACTERS_PER_TOKEN
                written = event.output_tokens or len(run.texts[event.reply]) / CHARACTERS_PER_TOKEN
                self.pending[event.candidate].cost += INPUT_WEIGHT * read + written

    def settled(self, run: State, candidate: Candidate) -> None:
        if (attempt := self.pending.pop(candidate.id, None)) and attempt.cost:
            # A program that the allocator stopped was well formed, as far as anyone knows.
            attempt.scored = candidate.status in ("scored", "discarded")
            self.recent = [*self.recent, attempt][-WINDOW:]
