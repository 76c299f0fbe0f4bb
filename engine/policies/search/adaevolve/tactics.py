"""Meta-guidance: in a stall, the guide suggests new approaches, and each is tried on the best program."""

from collections.abc import Iterator

import msgspec

from .....eventlog.events import PolicyChanged
from .....words import printable
from ....prompts import sections
from ....prompts.answers import objects_in
from ....prompts.calls import Ask, Pieces, text_of
from ....prompts.templates import render
from ....state.state import Candidate, State
from ..guide import TRIES, GuideUsage, ask_guide, evaluator_source
from ..method import is_gain
from .island import AdaEvolveOptions

HISTORY_SIZE = 10
MAX_FIELD_LENGTH = 600
_MAX_OBJECTS = 200
_LABELS = {"description": "How", "what_to_optimize": "Aim at", "cautions": "Beware"}


class Advice(msgspec.Struct, frozen=True):
    idea: str
    description: str = ""
    what_to_optimize: str = ""
    cautions: str = ""
    approach_type: str = ""


class Tactic(msgspec.Struct):
    number: int
    advice: Advice
    uses: int = 0
    results: list[int] = []
    """Its candidates that have a verdict."""
    verdict: str = ""

    def cue(self, run: State) -> str:
        details = (f"\n{label}: {text}" for field, label in _LABELS.items() if (text := getattr(self.advice, field)))
        return text_of(run, render(run, "adaevolve-tactic", idea=self.advice.idea, details="".join(details)))

    def judge(self, run: State) -> tuple[str, str]:
        """A verdict from its own candidates alone, and the reason. Each had the best program of its time as parent."""
        scored = [run.candidates[each] for each in self.results if run.candidates[each].score is not None]
        for child in scored:
            if child.parent is not None and is_gain(run, child, run.candidates[child.parent].score):
                return "succeeded", f"candidate {child.id} beat the best program that it started from"
        if scored:
            return "failed", "none of its candidates beat the best program"
        return "unproven", "none of its candidates got a score"


class Tactics(msgspec.Struct):
    guide: GuideUsage = msgspec.field(default_factory=GuideUsage)
    new_bests: list[bool] = []
    """Whether each recent candidate set one."""
    offered: list[Advice] = []
    """The guide's answer, until it is recorded as a change."""
    active: list[Tactic] = []
    past: list[Tactic] = []
    issued: int = 0

    def next(self, options: AdaEvolveOptions) -> Tactic | None:
        usable = (each for each in self.active if not each.verdict and each.uses < options.tactic_uses)
        return min(usable, key=lambda each: each.uses, default=None)

    def find(self, number: object) -> Tactic | None:
        return next((each for each in self.active if each.number == number), None)

    def change(self, run: State, policy: str, options: AdaEvolveOptions) -> PolicyChanged | None:
        for tactic in self.active:
            if not tactic.verdict and len(tactic.results) >= options.tactic_uses:
                verdict, why = tactic.judge(run)
                reason = f"Tactic {tactic.number}: {verdict}, as {why}. Its idea: {tactic.advice.idea}"
                return PolicyChanged(policy, "verdict", reason, {"tactic": tactic.number, "verdict": verdict})
        if self.offered:
            ideas = "; ".join(f"({number}) {each.idea}" for number, each in enumerate(self.offered, self.issued + 1))
            reason = f"The search has stalled, and the guide suggests: {ideas}"
            return PolicyChanged(policy, "tactics", reason, {"tactics": msgspec.to_builtins(self.offered)})
        if self.guide.exhausted:
            return PolicyChanged(policy, "no tactics", f"None of the guide's {TRIES} answers held a tactic.")
        return None

    def question(self, run: State, options: AdaEvolveOptions) -> Ask | None:
        flags, guide = self.new_bests, self.guide
        stalled = len(flags) == options.window and sum(flags) < options.stall * options.window
        if stalled and not self.active and guide.cooled_down(options.window) and guide.within(options.guide_share):
            return ask_guide(run, "tactics", self._prompts(run, options.tactics))
        return None

    def answered(self, reply: str, options: AdaEvolveOptions) -> None:
        self.offered = read_advice(reply)[: options.tactics]
        if not self.offered:
            self.guide.reject('It held no JSON object with a text under "idea".')

    def changed(self, change: PolicyChanged) -> None:
        if change.change == "tactics":
            advice = msgspec.convert(change.detail.get("tactics"), list[Advice])
            self.active = [Tactic(number, each) for number, each in enumerate(advice, self.issued + 1)]
            self.offered, self.issued = [], self.issued + len(advice)
            self.guide.tries, self.guide.fault = 0, ""
        elif change.change == "no tactics":
            self.guide.end_round()
        elif change.change == "verdict" and (tactic := self.find(change.detail.get("tactic"))):
            tactic.verdict = str(change.detail.get("verdict"))
            if all(each.verdict for each in self.active):
                self.guide.end_round(paid_off=any(each.verdict == "succeeded" for each in self.active))
                self.past, self.active = [*self.past, *self.active][-HISTORY_SIZE:], []

    def settled(self, candidate: Candidate, is_new_best: bool, options: AdaEvolveOptions) -> None:
        self.guide.settled(candidate)
        self.new_bests.append(is_new_best)
        del self.new_bests[: -options.window]

    def _prompts(self, run: State, count: int) -> Iterator[Pieces]:
        assert run.best
        tried = "".join(f"- {each.advice.idea} -> {each.verdict}\n" for each in self.past)
        past = tried and f"## Tactics tried so far\n\n{tried}\n"
        values = {"past": past, "count": str(count), "complaint": self.guide.complaint()}
        for evaluator, detail in ((evaluator_source(run), 2000), ((), 2000), ((), 200)):
            best = sections.program(run, "Best program", run.best, detail)
            yield render(run, "adaevolve-tactics", evaluator=evaluator, best=best, **values)


def read_advice(reply: str) -> list[Advice]:
    """The tactics in a reply, wherever its JSON stands and even if it is cut off."""
    found: dict[str, Advice] = {}
    for written in filter(None, objects_in(reply, r'\{\s*"', _MAX_OBJECTS)):
        fields = {key.lower(): value for key, value in written.items()}
        advice = Advice(*(_text(fields.get(name)) for name in Advice.__struct_fields__))
        if any(map(str.isalpha, advice.idea)):
            found.setdefault(advice.idea.lower(), advice)
    return list(found.values())


def _text(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return printable("; ".join(part for part in parts if isinstance(part, str)), MAX_FIELD_LENGTH)
