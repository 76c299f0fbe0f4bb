"""A diagnosis in words and table cells. Both front ends use it, so it must not import Textual."""

from ..analysis.contrasts import Contrast, differs_in
from ..analysis.forecast import Forecast
from ..analysis.landscape import Band, Landscape
from ..engine.experiments.diagnosis.case import Case
from ..engine.experiments.diagnosis.design import Design
from ..engine.experiments.diagnosis.report import Diagnosis
from ..eventlog.events.diagnoses import UNEXPLAINED
from ..words import counted
from . import text

RIVAL_COLUMNS = ("rival", "changes", "runs", "gain", "wins", "p", "standing")
GENERATOR_COLUMNS = ("generator", "candidates", "scored", "beat their parent", "best score")


def headline(diagnosis: Diagnosis) -> str:
    provisional = " (provisional)" * (diagnosis.provisional and diagnosis.regime not in UNEXPLAINED)
    return diagnosis.regime + provisional + "".join(f", also {regime}" for regime in diagnosis.also)


def forecast_sentence(forecast: Forecast) -> str:
    size = f" Its latest gains were about {forecast.recent_gain:.2g} each." if forecast.recent_gain else ""
    ahead = counted(forecast.candidates, "candidate")
    return f"Chance of a further gain in the next {ahead}: {forecast.in_words}.{size}"


def rival_row(contrast: Contrast) -> tuple[str, ...]:
    runs = "a fork" if contrast.forked else f"{contrast.runs} v {contrast.own_runs}"
    figures = f"{contrast.gain:+.3g}", f"{contrast.chance:.0%}", f"{contrast.p:.2g}"
    return text.one_line(contrast.label), contrast.component, runs, *figures, contrast.standing


def generator_row(landscape: Landscape) -> tuple[str, ...]:
    counts = f"{landscape.candidates:,}", _share(landscape.scored, landscape.candidates)
    improved = _share(landscape.improved, landscape.children)
    return text.one_line(landscape.generator), *counts, improved, text.score(landscape.ceiling)


def rival_sentence(contrast: Contrast) -> str:
    label, _, runs, gain, wins, p, standing = rival_row(contrast)
    return f"{label} is {standing}: gain {gain}, wins {wins}, p {p} ({runs})."


def generator_sentence(landscape: Landscape) -> str:
    name, _, scored, improved, best = generator_row(landscape)
    candidates = counted(landscape.candidates, "candidate")
    return f"{name}: {candidates}, {scored} scored, {improved} beat their parent, best {best}."


def band_columns(landscape: Landscape) -> tuple[str, ...]:
    return "parent's score", f"children by {text.one_line(landscape.generator, 40)}", "better", "median child"


def band_row(band: Band) -> tuple[str, ...]:
    parents = " to ".join(dict.fromkeys(text.score(score) for score in (band.worst, band.best)))
    return parents, f"{band.children:,}", _share(band.improved, band.children), text.score(band.median_child)


def describe_budget(case: Case, design: Design) -> list[str]:
    changes = [change for rival in design.rivals if (change := differs_in(case.run.configuration, rival))]
    tried = "; ".join(
        f"{component}s {', '.join(labels)}" if len(labels) > 1 else f"{component} {labels[0]}"
        for component in ("generator", "mechanism")
        if (labels := [label for changed, label in changes if changed == component])
    )
    if design.dollars is not None:
        money = f" and {text.dollars(design.dollars)}"
    else:
        money = ", at a cost that is not known" if design.calls_models else ", and calls no model"
    used = f" Earlier probes have used {case.probed:,} of those candidates." * bool(case.probed)
    lines = [
        f"The probe of {case.run.run} uses at most {design.candidates:,} candidates{money}.{used}",
        f"It makes runs of {case.run.proposed:,} candidates until it can tell. It may try: {tried or 'repeats'}.",
    ]
    if not any(component == "generator" for component, _ in changes):
        lines.append("It has no other generator to try. Name one with --model.")
    return [*lines, *(f"Note: {note}" for note in design.notes)]


def _share(part: int, whole: int) -> str:
    return "-" if not whole else f"{part / whole:.0%}" if not part or part * 100 >= whole else f"{part / whole:.1%}"
