"""Scores that a candidate reports itself, such as its own cross-validation. Nothing vouches for them."""

import re
from contextlib import suppress
from dataclasses import replace

from ..contract import Outcome
from ..outcomes import number
from .candidates import Answer

RULE = "The program must print its own validation score last, on a line like `Validation score: 0.93`."

_CLAIM = re.compile(r"score[ \t]*[:=][ \t]*(\S+)", re.I)


def with_own_score(outcome: Outcome, answer: Answer) -> Outcome:
    """Replace the score of an accepted answer with the number that the program returned, or else printed."""
    if outcome.status != "scored":
        return outcome
    claims = [answer.content.decode(errors="replace")] if answer.is_json else []
    for claim in (*claims, *_CLAIM.findall(answer.stdout)[-1:]):
        with suppress(ValueError):
            if (score := number(float(claim))) is not None:
                return replace(outcome, score=score)
    return Outcome("invalid", feedback=f"No finite score was reported. {RULE}", output=outcome.output)
