"""One HTML file that needs nothing else: no script, no font and no address."""

import html
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import plots
from .arms import Group
from .comparison import Comparison, Standings
from .curves import Curve, Front
from .tables import LEGEND, Table, standings_table, verdict_tables

MAX_PANELS = 24
_OPENING = '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="generator" content="evolog">\n'
_HEAD = """\
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: white; max-width: 64rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dae1; }
h3 { margin: 1.8rem 0 .4rem; font-size: 1rem; }
p { margin: .4rem 0; }
img { width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #e8ebef; vertical-align: top; }
th, td:nth-child(n + 3) { white-space: nowrap; }
th, .faint { color: #5b6675; font-weight: normal; }
.note { border-left: 3px solid #d97706; padding-left: .7rem; }
.better { color: #15703d; font-weight: bold; }
.worse { color: #b42318; font-weight: bold; }
summary { cursor: pointer; margin-top: 1rem; color: #5b6675; }
</style>
"""


def render(
    title: str, groups: Sequence[Group], comparison: Comparison, gaps: Mapping[str, Curve], fronts: Mapping[str, Front]
) -> str:
    runs = sum(len(each.runs) for task in comparison.tasks for each in task.configurations)
    setups = {each.setup for task in comparison.tasks for each in task.configurations}
    parts = [
        _tag("title", f"evolog report: {title}"),
        _tag("h1", title),
        _tag("p", f"Tasks: {len(groups)}. Configurations: {len(setups)}. Runs: {runs}.", "faint"),
        *(_tag("p", note, "note") for note in comparison.notes),
        _tag("h2", "Verdicts"),
        *(part for table in verdict_tables(comparison) for part in _table(table)),
        _tag("p", LEGEND, "faint") * bool(comparison.comparisons),
        *(part for pair in zip(groups, comparison.tasks, strict=True) for part in _task(*pair, gaps, fronts)),
    ]
    return _OPENING + _HEAD + "\n".join(parts) + "\n</html>\n"


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


def _task(group: Group, task: Standings, gaps: Mapping[str, Curve], fronts: Mapping[str, Front]) -> Iterator[str]:
    everyone = task.configurations
    most_repeated = sorted(everyone, key=lambda each: -len(each.runs))
    panels = [each for each in everyone if each in most_repeated[:MAX_PANELS]]
    lines = f" Shown are the {len(panels)} of {len(everyone)} configurations with the most runs." * (panels != everyone)
    yield _tag("h2", task.task)
    yield from _figure(
        "Scores per configuration",
        "A dot is a run, and a bar the median of a basin.",
        plots.scores(group, everyone),
    )
    table = "\n".join(_table(standings_table(task)))
    yield table if panels == everyone else f"<details>{_tag('summary', 'The same as a table')}{table}</details>"
    yield from _figure(
        "Progress",
        f"A pale line is a run. The dark one is their median, drawn only where they end in one basin.{lines}",
        plots.progresses(group, panels),
    )
    if paid := [each for each in panels if each.cost]:
        caption = "The same against money. A line ends where its run did."
        yield from _figure("Score against dollars", caption + lines, plots.costs(group, paid))
    shown = [fronts[run] for each in panels for run in each.runs if run in fronts]
    for objective in dict.fromkeys(objective for front in shown for objective in front):
        caption = "A dot is a program that no other of its run matches on the score and on every objective."
        plot = plots.front(group, panels, fronts, objective)
        yield from _figure(f"Front: score against {objective.metric}", caption + lines, plot)
    yield from _figure(
        "Time to saturation",
        "A dot is a run, and a bar their median. Runs near the right edge were still gaining.",
        plots.saturations(group, everyone),
    )
    if any(run in gaps for each in panels for run in each.runs):
        caption = "By how much the best program's validation score is better than its test score. Overfitting lifts it."
        yield from _figure("Validation-test gap", caption + lines, plots.gaps(group, panels, gaps))
    else:
        yield _tag("h3", "Validation-test gap") + _tag("p", "These runs have no test scores.", "faint")
    yield f"<details>{_tag('summary', 'The runs')}"
    rows = [
        (each.configuration, run, "none" if score is None else repr(score))
        for each in everyone
        for run, score in zip(each.runs, each.scores, strict=True)
    ]
    yield from _table(Table(f"Fingerprint {task.fingerprint}", ("configuration", "run", "score"), rows))
    yield "</details>"


def _figure(title: str, caption: str, svg: str) -> Iterator[str]:
    yield _tag("h3", title) + _tag("p", caption, "faint")
    yield f'<img alt="{_escaped(title)}" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'


def _table(table: Table) -> Iterator[str]:
    yield _tag("h3", table.title)
    if table.rows:
        yield f'<div class="scroll"><table><tr>{"".join(_tag("th", each) for each in table.columns)}</tr>'
        for *cells, last in table.rows:
            verdict = _tag("td", last, last if last in ("better", "worse") else "")
            yield f"<tr>{''.join(_tag('td', each) for each in cells)}{verdict}</tr>"
        yield "</table></div>"
    yield from (_tag("p", remark) for remark in table.remarks)


def _tag(name: str, text: str, style: str = "") -> str:
    return f"<{name}{f' class={style}' * bool(style)}>{_escaped(text)}</{name}>"


def _escaped(text: str) -> str:
    """Control characters are spelled out, since some reorder the text around them."""
    return html.escape("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text))
