"""Strategies as text: reading one from a reply, sending it to the sandbox, and checking what comes back."""

import math
import re
from functools import cache
from importlib import resources
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from .....eventlog import events as ev
from ....programs.replies import EditError, read_reply
from ....prompts.sections import clip
from ....state.state import State
from ...policy import Script

MAX_CONTEXT = 4
MAX_SOURCE_LENGTH = 20_000
_SELECT = re.compile(r"^def select\(", re.M)


class InvalidStrategy(ValueError):
    """Why a strategy cannot be used, in words fit to show its author."""


class Strategy(msgspec.Struct):
    text: ev.TextId | None = None
    """None for the initial strategy."""
    replaced: int | None = None
    """The one to fall back to."""
    deployed_at: int = 0
    """The run's candidates by then."""
    candidates: int = 0
    progress: float = 0.0
    broken: bool = False

    def source(self, run: State) -> str:
        return run.texts[self.text] if self.text else _own("initial.py")

    @property
    def worth(self) -> float | None:
        """Progress over the root of its real tenure, weighted up the later it came, as gains get harder."""
        if self.broken or not self.candidates:
            return None
        return self.progress * (1 + math.log1p(self.deployed_at)) / math.sqrt(self.candidates)


class Pick(msgspec.Struct, frozen=True):
    parent: int
    context: Annotated[list[int], Meta(max_length=MAX_CONTEXT)] = []
    variation: Literal["free", "refine", "diverge"] = "free"


def read_strategy(reply: str) -> str:
    try:
        blocks = ["\n".join(fence.lines) for fence in read_reply(reply).fences]
    except EditError as error:
        raise InvalidStrategy(str(error)) from error
    source = next(filter(_SELECT.search, reversed(blocks or [reply])), None)
    if source is None:
        raise InvalidStrategy("It had no code block that defines `select(population, history, rng)` at its top level.")
    if len(source) > MAX_SOURCE_LENGTH:
        raise InvalidStrategy(f"The strategy has {len(source)} characters, and the limit is {MAX_SOURCE_LENGTH}.")
    return source.strip() + "\n"


def script(purpose: str, source: str, cases: list[dict[str, Any]]) -> Script:
    return Script(purpose, f"{_own('harness.py')}\n\nSOURCE = {source!r}\n", "draw", [cases])


def read_picks(run: State, request: ev.ScriptRequested, result: ev.ScriptFinished) -> list[Pick]:
    """The picks for the last case, if every pick of every case keeps the rules."""
    if result.error:
        raise InvalidStrategy(clip(_without_harness(result.error), 800))
    try:
        (cases,) = msgspec.json.decode(run.texts[request.args])
        batches = msgspec.convert(result.value, list[list[Pick]])
    except msgspec.ValidationError as error:
        problem = clip(re.sub(r"\$(\[\d+\]){0,2}", "result", str(error)), 300)
        raise InvalidStrategy(f"`select` returned something of the wrong form: {problem}.") from error
    if [len(batch) for batch in batches] != [case["count"] for case in cases]:
        raise InvalidStrategy("It gave another number of picks than it was asked for.")
    for case, batch in zip(cases, batches, strict=True):
        offered = {member["id"] for member in case["population"]}
        if unknown := {each for pick in batch for each in (pick.parent, *pick.context)} - offered:
            raise InvalidStrategy(f"`select` returned {min(unknown)}, which is not an id in the population.")
    return [
        Pick(pick.parent, [each for each in dict.fromkeys(pick.context) if each != pick.parent], pick.variation)
        for pick in batches[-1]
    ]


@cache
def hard_cases() -> tuple[dict[str, Any], ...]:
    """One member, two, all tied, all negative, and very large scores; with ids that are not places in the list."""
    cases = []
    for scores in ([0.0], [1.0, -1.0], [0.5] * 6, [-1.0 - each for each in range(8)], [1e12, 1e6, 1.0, 1e-9, 0.0]):
        members = [
            {"id": 100 + 7 * place, "score": score, "parent": 3 if place else None, "generation": place}
            | {"uses": 0, "better_children": 0, "distance": place / 10, "metrics": {}}
            for place, score in enumerate(scores)
        ]
        history = {"candidates": 200, "since_best": 20 * (len(scores) - 1), "recent": []}
        cases.append({"population": members, "history": history, "count": 20})
    return tuple(cases)


@cache
def _own(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _without_harness(traceback: str) -> str:
    start = traceback.find('File "strategy.py"')
    return traceback[max(0, start) :]
