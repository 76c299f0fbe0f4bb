"""Whether paired trials show a gain.

The test is a bet on the gene in each pair. If the gene changes nothing, either side is as likely to win, so the
bet is fair, and its winnings ever reach `ODDS` with a chance of at most 1 / `ODDS` (Ville's inequality). That holds
however often they are looked at, so a trial can stop as soon as it is decided.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ....eventlog.events import Pair
from .evidence import ALL, VALID

ODDS = 20
HIGH_STAKE = 0.85
"""On a pair of which just one side is valid. Other differences are more often luck."""
LOW_STAKE = 0.6
HOPELESS = 0.1
MIN_PAIRS = math.ceil(math.log(ODDS, 1 + HIGH_STAKE))


class Verdict(NamedTuple):
    accepted: bool
    pairs: tuple[Pair, ...]
    """Those up to the one that decided it."""

    @property
    def record(self) -> str:
        won = sum(pair.treated_passed > pair.control_passed for pair in self.pairs)
        lost = sum(pair.treated_passed < pair.control_passed for pair in self.pairs)
        return f"won {won}, lost {lost} and tied {len(self.pairs) - won - lost} of {len(self.pairs)} pairs"


def odds(pairs: Sequence[Pair]) -> float:
    return math.prod(map(_payout, pairs))


def shows_gain(pairs: Sequence[Pair]) -> bool:
    """A gene that only makes a model timid fails less but improves less too, and is no gain."""
    improvements = sum((pair.treated_passed == ALL) - (pair.control_passed == ALL) for pair in pairs)
    return odds(pairs) >= ODDS and improvements >= 0


def verdict(pairs: Sequence[Pair], most: int) -> Verdict | None:
    """None while it is open. Pairs count in the order in which they began, since failures tend to finish first."""
    for count in range(len(pairs) + 1):
        seen = tuple(pairs[:count])
        if shows_gain(seen):
            return Verdict(True, seen)
        now, left = odds(seen), most - count
        idle = count >= MIN_PAIRS and count > left and now <= 1
        if not left or idle or now < HOPELESS or now * (1 + HIGH_STAKE) ** left < ODDS:
            return Verdict(False, seen)
    return None


def _payout(pair: Pair) -> float:
    ours, theirs = pair.treated_passed, pair.control_passed
    stake = HIGH_STAKE if (ours >= VALID) != (theirs >= VALID) else LOW_STAKE
    return 1 + stake * ((ours > theirs) - (ours < theirs))
