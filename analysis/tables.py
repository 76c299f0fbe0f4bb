"""A comparison in words and tables, for the terminal and for the report alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..words import counted, dollars
from .basins import in_words
from .comparison import Comparison, Contrast, Interaction, Question, Standing, Standings

MAX_UNDECIDED = 8
"""Comparisons with too few repeats that a table lists. Beyond it they are only counted."""
TITLES: dict[Question, str] = {
    "sampling": "Search against independent sampling",
    "search": "Search methods, generator by generator",
    "generator": "Generators",
    "allocator": "Allocators",
    "genes": "Gene modes",
    "variant": "Other settings",
    "other": "Configurations that differ in several components",
}
LEGEND = (
    "P(better) is the chance that a run beats a run of the other configuration, averaged over tasks, with its 95%"
    " interval. An exact permutation test gives the verdict, at 5% for each table as a whole."
    " The gain is the median difference between runs; positive is better. No evidence does not mean equal."
)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    remarks: Sequence[str] = ()


def number(value: float | None, sign: str = "") -> str:
    return "none" if value is None else f"{value:{sign}.5g}"


def standings_table(task: Standings) -> Table:
    costed = any(each.cost for each in task.configurations)
    return Table(
        f"{task.task}: {task.measure.title}; {'lower' if task.direction == 'minimize' else 'higher'} is better",
        ["configuration", "runs", "median, or basins", "range", *["cost a run"] * costed],
        [[*_standing(each), *[dollars(each.cost or 0, each.cost is None)] * costed] for each in task.configurations],
    )


def verdict_tables(comparison: Comparison) -> Iterator[Table]:
    for question, title in TITLES.items():
        if family := [each for each in comparison.comparisons if each.question == question]:
            yield _contrasts_table(title, family)
    if comparison.interaction:
        yield Table("Generator by search method", remarks=[_interaction(comparison.interaction), *_leaders(comparison)])
    if not comparison.comparisons:
        yield Table(
            "Nothing to compare", remarks=["No task has runs of two configurations. `evolog study` makes them."]
        )


def _standing(standing: Standing) -> list[str]:
    basins, failed = standing.basins, standing.scores.count(None)
    runs = f"{len(standing.runs)}" + f" ({failed} with no score)" * bool(failed)
    span = " to ".join(dict.fromkeys((number(basins[0].low), number(basins[-1].high)))) if basins else ""
    return [standing.configuration, runs, in_words(basins) if len(basins) > 1 else number(standing.median), span]


def _contrasts_table(title: str, family: list[Contrast]) -> Table:
    undecided = [each for each in family if each.repeats_needed]
    listed = family if len(undecided) <= MAX_UNDECIDED else [each for each in family if not each.repeats_needed]
    remarks = []
    if family[0].question == "sampling" and len(undecided) < len(family):
        helped = [each.configuration for each in family if each.verdict == "better"]
        remarks.append(
            f"Search beat independent sampling with: {'; '.join(helped)}."
            if helped
            else "There is no evidence that search helped: none beat independent samples at the same budget."
        )
    if undecided:
        needed = max(each.repeats_needed or 0 for each in undecided)
        hidden = ", which are not listed" * (listed is not family)
        remarks.append(
            f"Too few repeats: {len(undecided)} of {counted(len(family), 'comparison')}{hidden}."
            f" To decide takes at least {needed} runs of each configuration."
        )
    columns = ("configuration", "against", "runs", "P(better)", "gain", "corrected p", "verdict")
    return Table(title, columns, [_contrast(each) for each in listed], remarks)


def _contrast(contrast: Contrast) -> list[str]:
    interval = f" ({contrast.interval[0]:.2f} to {contrast.interval[1]:.2f})" if contrast.interval else ""
    gain = "-"
    if contrast.share_of_range is not None:
        (first, *others), share = contrast.gains.values(), f"{contrast.share_of_range:+z.0%} of range"
        gain = share if others else f"{first:+.3g} ({share})"
    return [
        contrast.configuration,
        contrast.against,
        f"{contrast.runs[0]}, {contrast.runs[1]}",
        f"{contrast.probability:.2f}{interval}",
        gain,
        "-" if contrast.corrected_p is None else f"{contrast.corrected_p:.2g}",
        contrast.verdict,
    ]


def _interaction(found: Interaction) -> str:
    words = {
        "interaction": "What a search method adds depends on the generator, so choose the two together",
        "no evidence": "There is no evidence that what a search method adds depends on the generator",
        "too few repeats": "There are too few repeats to say whether what a method adds depends on the generator",
    }
    return f"{words[found.verdict]} (F = {found.f:.3g}, p = {found.p:.2g})."


def _leaders(comparison: Comparison) -> Iterator[str]:
    for task in comparison.tasks:
        best: dict[str, str] = {}
        for each in task.configurations:
            best.setdefault(each.setup.generator, each.setup.search)
        yield (
            f"Best median on {task.task}: " + "; ".join(f"{method} with {name}" for name, method in best.items()) + "."
        )
