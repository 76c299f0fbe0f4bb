"""AdaEvolve's islands and tactics."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.adaevolve.method import AdaEvolve
from ...engine.policies.search.adaevolve.tactics import Tactic
from ...engine.state.state import State
from ..text import counted, one_line, score
from .drawing import bar, heading, remark, table

_STYLES = {"succeeded": "green", "failed": "red", "unproven": "yellow"}


def panel(run: State, method: AdaEvolve, width: int) -> RenderableType:
    return Group(*_islands(run, method, width), "", *_tactics(run, method))


def _islands(run: State, method: AdaEvolve, width: int) -> list[RenderableType]:
    rows = table(">Island", "Ranks by", ">Size", ">Best", ">Signal", "Explores", ">Visits", ">Gains")
    for number, island in enumerate(method.islands):
        members, intensity = island.archive.members, island.intensity(method.options)
        rows.add_row(
            str(number),
            island.archive.preset,
            str(len(members)),
            score(run.candidates[members[0]].score if members else None),
            f"{island.signal:.2g}",
            Text.assemble(f"{intensity:>3.0%} ", bar(intensity, 6 if width < 100 else 20)),
            str(island.visits),
            str(island.improvements),
        )
    return [heading("Islands"), rows]


def _tactics(run: State, method: AdaEvolve) -> list[RenderableType]:
    tactics, options = method.tactics, method.options
    if not run.settings.prompted or not options.stall:
        return [heading("Tactics"), remark("Off: they need a model." if options.stall else "Off.")]
    bests = counted(sum(tactics.new_bests), "new best")
    asked = f"{counted(tactics.guide.calls, 'call')} to the guide so far."
    state = "The guide is being asked." if run.awaits(method.name) else asked
    lines = [heading("Tactics"), remark(f"{bests} in the last {counted(len(tactics.new_bests), 'candidate')}. {state}")]
    rows = table(">#", "Verdict", ">Best", "Idea")
    for tactic in (*tactics.active, *reversed(tactics.past)):
        verdict = tactic.verdict or f"use {tactic.uses}/{options.tactic_uses}"
        idea = Text(one_line(tactic.advice.idea, 200), overflow="fold")
        rows.add_row(str(tactic.number), Text(verdict, _STYLES.get(verdict, "bold")), _best(run, tactic), idea)
    return [*lines, rows] if rows.row_count else [*lines]


def _best(run: State, tactic: Tactic) -> str:
    scores = [each for number in tactic.results if (each := run.candidates[number].score) is not None]
    return score(max(scores, key=run.merit, default=None))
