"""What EvoX asks of the guide: a new strategy, and what refining and diverging mean for this task."""

import re
from collections.abc import Iterator
from random import Random

from .....words import printable
from ....prompts.calls import Ask, Pieces
from ....prompts.sections import fence_for
from ....prompts.templates import render
from ....state.state import State
from ..guide import ask_guide, evaluator_source
from .strategies import MAX_CONTEXT, Strategy

OTHER_STRATEGIES = 2
MAX_CUE_LENGTH = 1000
_HEADING = re.compile(r"^[^a-z\n]*+(refine|diverge)[*_ ]*+(?::[*_]*+|$)", re.I | re.M)


def _best_strategy(strategies: list[Strategy]) -> int:
    """The latest wins a tie, so that a stall does not start over from the initial strategy each time."""
    worths = ((each.worth or 0.0, number) for number, each in enumerate(strategies) if not each.broken)
    return max(worths)[1]


def ask_for_strategy(
    run: State, strategies: list[Strategy], facts: str, rejected: str, complaint: str, rng: Random
) -> Ask:
    """`rejected` is the source of the last answer, if it had one."""
    parent = _best_strategy(strategies)
    others = [number for number, each in enumerate(strategies) if number != parent and each.worth is not None]
    rivals = rng.sample(others, min(OTHER_STRATEGIES, len(others)))

    def shown(title: str, number: int) -> list[str]:
        strategy = strategies[number]
        record = f"worth {strategy.worth or 0:.3g} over {strategy.candidates} candidates"
        return [f"## {title} ({record})\n\n", *_fenced(strategy.source(run))]

    def prompts() -> Iterator[Pieces]:
        for count, last in ((OTHER_STRATEGIES, rejected), (1, rejected), (0, rejected), (0, "")):
            yield render(
                run,
                "evox-strategy",
                context=str(MAX_CONTEXT),
                others=[piece for each in rivals[:count] for piece in shown("Another strategy", each)],
                parent=shown("The strategy to improve on", parent),
                facts=facts,
                rejected=["## Your last answer\n\n", *_fenced(last)] if last else [],
                complaint=complaint,
            )

    return ask_guide(run, "strategy", prompts())


def ask_for_cues(run: State) -> Ask:
    return ask_guide(run, "cues", (render(run, "evox-cues", evaluator=each) for each in (evaluator_source(run), ())))


def read_cues(reply: str) -> dict[str, str]:
    parts = _HEADING.split(reply)
    cues = {name.lower(): printable(text, MAX_CUE_LENGTH) for name, text in zip(parts[1::2], parts[2::2], strict=True)}
    return {name: text for name, text in cues.items() if text}


def _fenced(source: str) -> list[str]:
    fence = fence_for(source, 4)
    return [f"{fence}python\n", source, f"{fence}\n\n"]
