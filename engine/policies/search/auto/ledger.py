"""What each method has gained, and what it promises."""

from collections.abc import Sequence

import msgspec

MEMORY = 0.96
"""What is left of the recent figures after each candidate."""
TRUST = 10
"""Candidates at the common rate that each method is credited with, so that a few lucky ones do not decide."""
FAVOUR = 0.8
"""How much of that credit each method gets, against the one listed before it."""


class Account(msgspec.Struct):
    candidates: int = 0
    gains: int = 0
    """Candidates that beat the best of their line."""
    recent_candidates: float = 0.0
    recent_gain: float = 0.0
    """In units of the usual gain of its time, since gains shrink as a search goes on."""


class Ledger(msgspec.Struct):
    accounts: dict[str, Account] = {}
    usual: float = 0.0

    def add(self, method: str, gain: float | None) -> None:
        """A gain of None is that of a draft, which says nothing of how well its method improves a program."""
        own = self.accounts.setdefault(method, Account())
        own.candidates += 1
        if gain is None:
            return
        for account in self.accounts.values():
            account.recent_candidates *= MEMORY
            account.recent_gain *= MEMORY
        own.recent_candidates += 1
        if gain:
            self.usual = 0.7 * self.usual + 0.3 * gain if self.usual else gain
            own.gains += 1
            own.recent_gain += gain / self.usual

    def promises(self, names: Sequence[str]) -> dict[str, float]:
        """The gain to expect of each one's next candidate. In a drought, the one that has rested longest leads."""
        accounts = {name: self.accounts.get(name, Account()) for name in names}
        gain = sum(each.recent_gain for each in accounts.values())
        rate = (gain + 0.5) / (sum(each.recent_candidates for each in accounts.values()) + 1)
        return {
            name: (each.recent_gain + TRUST * rate * FAVOUR**place) / (each.recent_candidates + TRUST)
            for place, (name, each) in enumerate(accounts.items())
        }
