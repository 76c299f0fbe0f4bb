"""The adaptive mixture: calls shift toward the generator with the most improvement per cost."""

from random import Random
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from ....eventlog import events as ev
from ...registry import is_model, model_of
from ...settings import Count, Share
from ...state.money import terms
from ...state.state import Candidate, State
from ..policy import Options
from ..search.method import is_gain
from .router import Router, as_shares, weighted_shares

MIN_SHIFT = 0.1
"""The change in some generator's share that is worth an event."""


class RoutingOptions(Options, frozen=True):
    window: Annotated[int, Meta(ge=2)] = 60
    """The recent candidates that generators are judged on."""
    interval: Count = 10
    """The fewest candidates between two shifts."""
    explore: Share = 0.2
    """The share of candidates that goes by the weights, whatever the yields."""
    overhead: Annotated[float, Meta(ge=0.001)] = 0.25
    """The cost of a candidate's evaluation and place in the budget, where the dearest model's calls cost 1."""


class Account(msgspec.Struct):
    candidates: int = 0
    dollars: float = 0.0
    billed: bool | None = None
    """Whether its last reply came with a cost."""


class Shift(msgspec.Struct, frozen=True):
    shares: dict[str, float] = {}
    weights: dict[str, float] = {}
    """The shares by weight alone. When they change, so has the mixture, and this shift lapses."""
    yields: dict[str, float] = {}
    """Gain per cost, where the whole mixture's is 1."""
    costs: dict[str, float] = {}


class AdaptiveRouter(Router):
    name: ClassVar[str] = "routing"
    options: RoutingOptions = RoutingOptions()
    accounts: dict[str, Account] = {}
    recent: list[tuple[str, float]] = []
    """The generator and the gain of each recent candidate."""
    best: float | None = None
    shift: Shift = Shift()
    since_shift: int = 0

    def notes(self, run: State) -> list[str]:
        notes, models = super().notes(run), run.settings.models
        if len(models) == 1:
            return [*notes, "The adaptive mixture needs two generators, so it is off. Repeat --model."]
        if unpriced := [name for name in models if self._price(run, name) is None]:
            names = ", ".join(unpriced)
            notes.append(f"The adaptive mixture knows no price for {names}, and assumes that of the dearest model.")
        return notes

    def shares(self, run: State) -> dict[str, float]:
        weights = weighted_shares(run)
        return self.shift.shares if self.shift.weights == weights else weights

    def act(self, run: State, rng: Random) -> ev.PolicyChanged | None:
        weights = weighted_shares(run)
        lapsed = bool(self.shift.weights) and self.shift.weights != weights
        if not lapsed and self.since_shift < self.options.interval:
            return None
        old, new = self.shares(run), self._target(run, weights)
        if not lapsed and all(abs(new.shares[name] - old[name]) < MIN_SHIFT for name in old):
            return None
        leader = max(new.yields, key=new.yields.__getitem__)
        if lapsed:
            cause = "The generators or their weights have changed"
        elif not any(gain for name, gain in self.recent if name in weights):
            cause = f"None of the last {len(self.recent)} candidates gained, so the weights hold again"
        else:
            cause = f"{leader} has lately gained {new.yields[leader]:.2f} times as much per cost as the whole mixture"
        listed = ", ".join(f"{name} {share:.0%}" for name, share in new.shares.items())
        return ev.PolicyChanged(self.name, "routing", f"{cause}: {listed}.", msgspec.to_builtins(new))

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        self.shift, self.since_shift = msgspec.convert(change.detail, Shift), 0

    def settled(self, run: State, candidate: Candidate) -> None:
        if candidate.model is not None:
            account = self.accounts.setdefault(candidate.model, Account())
            account.candidates += 1
            account.dollars += candidate.cost
            self.recent.append((candidate.model, self._gain(run, candidate)))
            del self.recent[: -self.options.window]
            self.since_shift += 1
        if is_gain(run, candidate, self.best):
            self.best = candidate.score

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, ev.CallAnswered) and event.candidate in run.work:
            for call, answer in run.work[event.candidate].replies[-1:]:
                self.accounts.setdefault(call.model, Account()).billed = answer.cost is not None

    def _gain(self, run: State, candidate: Candidate) -> float:
        """How far it got beyond its better parent, or beyond the best so far if no parent has a score."""
        scores = [run.candidates[each].score for each in candidate.parents]
        bar = max((score for score in scores if score is not None), key=run.merit, default=self.best)
        real = bar is not None and is_gain(run, candidate, bar)
        return run.judge.gain(candidate.score, bar) if real else 0.0

    def _price(self, run: State, name: str) -> float | None:
        """Mean dollars a candidate, if they are known."""
        account = self.accounts.get(name, Account())
        prices = terms(run, model_of(name))
        listed = prices.input_price is not None and prices.output_price is not None
        known = not is_model(name) or (listed if account.billed is None else account.billed)
        return account.dollars / max(1, account.candidates) if known else None

    def _target(self, run: State, weights: dict[str, float]) -> Shift:
        options = self.options
        prices = {name: self._price(run, name) for name in weights}
        dearest = max(price or 0.0 for price in prices.values())
        costs = {
            name: options.overhead + (1.0 if price is None else price and price / dearest)
            for name, price in prices.items()
        }
        yields = relative_yields([each for each in self.recent if each[0] in weights], costs)
        earned = as_shares({name: weight * yields[name] ** 2 for name, weight in weights.items()})
        shares = {name: options.explore * weights[name] + (1 - options.explore) * earned[name] for name in weights}
        return Shift(shares, weights, yields, costs)


def relative_yields(recent: list[tuple[str, float]], costs: dict[str, float]) -> dict[str, float]:
    """Each generator's share of the gain over its share of the cost.

    Each is credited with one more average candidate, so that one with no record starts level with the mixture.
    """
    gains, spent = dict.fromkeys(costs, 0.0), dict.fromkeys(costs, 0.0)
    for name, gain in recent:
        gains[name] += gain
        spent[name] += costs[name]
    all_gain, all_spent = sum(gains.values()), sum(spent.values())
    if not all_gain:
        return dict.fromkeys(costs, 1.0)
    prior = 1 / len(recent)
    return {name: (gains[name] / all_gain + prior) / (spent[name] / all_spent + prior) for name in costs}
