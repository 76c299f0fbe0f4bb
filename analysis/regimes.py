"""From the evidence to a regime. The first rule that applies decides."""

import msgspec
from msgspec.structs import replace

from ..eventlog.events import Regime
from .basins import in_words
from .contrasts import LIKELY_LEVEL, MIN_RUNS, Component, Contrast
from .evidence import Evidence
from .judgement import Judge
from .reading import MIN_CANDIDATES, SIMILARITY_WORDS, Reading

MAJORITY = 0.75
FEW_LEVELS = 8
"""An assessor that gives no more distinct scores than this is coarse."""
NOISE_SHARE = 0.6
MIN_MEASURED = 8


class Verdict(msgspec.Struct, frozen=True):
    regime: Regime
    provisional: bool
    cause: str
    """The rule that decided: `maximum`, `early`, `rival`, `ties`, `noise`, `unusable`, `rising`, `mixed`, `basins`,
    `elimination` or `stall`."""
    summary: str
    rival: Contrast | None = None


def decide(evidence: Evidence) -> Verdict:
    """The rules look at all repeats alike, so that these get one regime, unless a run is `undetermined`."""
    rules = (_saturated, _unusable, _too_early, _outdone, _tied, _noisy, _rising, _mixed, _divided, _by_elimination)
    return next(filter(None, (rule(evidence) for rule in rules)), None) or _stalled(evidence)


def also(evidence: Evidence, verdict: Verdict) -> list[Regime]:
    """Regimes can hold together. These are the others for which there is firm evidence."""
    firm: list[Regime] = [_LIMITED[each.component] for each in evidence.contrasts if each.standing == "better"]
    if evidence.reach.rising >= max(MIN_RUNS, MAJORITY * evidence.reach.runs):
        firm.append("budget-limited")
    return [regime for regime in dict.fromkeys(firm) if regime != verdict.regime and verdict.cause != "maximum"]


_LIMITED: dict[Component, Regime] = {"generator": "generator-limited", "mechanism": "mechanism-limited"}


def _saturated(evidence: Evidence) -> Verdict | None:
    reached, runs = evidence.reach.at_maximum, evidence.reach.runs
    if reached < runs / 2:
        return None
    who = "This run" if runs == 1 else f"{reached} of {runs} runs"
    summary = f"{who} reached the maximum of {evidence.max_score:g}, to within 1%."
    firm = reached >= max(MIN_RUNS, MAJORITY * runs) or evidence.reach.candidates_to_saturation == 0
    summary += " This one has not." * (not evidence.saturated)
    return Verdict("saturated", not firm, "maximum", summary)


def _too_early(evidence: Evidence) -> Verdict | None:
    if evidence.candidates >= MIN_CANDIDATES:
        return None
    summary = f"It is too early to say, after {evidence.candidates} of at least {MIN_CANDIDATES} candidates."
    return Verdict("undetermined", True, "early", summary)


def _outdone(evidence: Evidence) -> Verdict | None:
    generator, method = (_leader(evidence, component) for component in ("generator", "mechanism"))
    # The generator is the limit only if no method makes up a good part of the difference.
    worthwhile = min(evidence.basin_gap, generator.gain / 2) if generator else 0
    if method and method.gain >= worthwhile and (_is_better(method) or not _is_better(generator)):
        rival, doubt = method, ""
        summary = f"With the same generator, {method.label} {_lead(method)}."
    elif generator:
        rival, doubt = generator, _doubt_about_methods(evidence, worthwhile)
        summary = f"With the same method, {generator.label} {_lead(generator)}. {doubt or 'Other methods do not.'}"
    else:
        return None
    unconvincing = rival.p > LIKELY_LEVEL or rival.gain < evidence.basin_gap
    if not _is_better(rival) and unconvincing and _rising(evidence):
        return None
    return Verdict(_LIMITED[rival.component], bool(doubt) or not _is_better(rival), "rival", summary, rival)


def _doubt_about_methods(evidence: Evidence, worthwhile: float) -> str:
    methods = [each for each in evidence.contrasts if each.component == "mechanism" and not each.forked]
    if any(each.standing != "not ahead" and each.gain >= worthwhile for each in methods):
        return "Another method may help too."
    if sum(each.runs for each in methods) < MIN_RUNS:
        return "Too few runs have tried another method." if methods else "No other method has been tried."
    return ""


def _leader(evidence: Evidence, component: Component) -> Contrast | None:
    ahead = (each for each in evidence.contrasts if each.standing in ("better", "likely better"))
    return next((each for each in ahead if each.component == component), None)


def _is_better(contrast: Contrast | None) -> bool:
    return contrast is not None and contrast.standing == "better"


def _lead(contrast: Contrast) -> str:
    if contrast.forked:
        return f"did better by {contrast.gain:.3g} in one fork"
    verb = "does" if contrast.standing == "better" else "seems to do"
    return f"{verb} better by {contrast.gain:.3g} (runs: {contrast.runs} against {contrast.own_runs})"


def _mostly(evidence: Evidence, reading: Reading) -> bool:
    return 2 * list(evidence.repeats.values()).count(reading) > len(evidence.repeats)


def _unusable(evidence: Evidence) -> Verdict | None:
    """Blind edits are free and often fail, so only losing nearly all of them is a limit."""
    waste, barren = evidence.waste, _mostly(evidence, "barren")
    if waste and (barren or (waste.limits and evidence.prompted)):
        summary = waste.sentence
        if evidence.gain and evidence.candidates >= MIN_CANDIDATES:
            summary += " The rest still raise the score." if evidence.rising else f" {evidence.stall}"
    elif _mostly(evidence, "flat") and evidence.signal.tied_programs.kind == "copies":
        summary = f"{_ties(evidence)}."
    else:
        return None
    if (outdone := _outdone(evidence)) and outdone.regime == "generator-limited":
        return replace(outdone, summary=f"{summary} {outdone.summary}")
    firm = evidence.field.usable_elsewhere and len(evidence.repeats) >= MIN_RUNS and barren
    return Verdict("generator-limited", not firm, "unusable", summary)


def _tied(evidence: Evidence) -> Verdict | None:
    signal, field = evidence.signal, evidence.field
    flat = _mostly(evidence, "flat")
    stepped = field.runs >= MIN_RUNS and signal.distinct_scores <= FEW_LEVELS
    if field.level_runs < MAJORITY * field.runs or not (flat or (stepped and signal.tied_programs.kind == "different")):
        return None
    # With no declared maximum, a score that runs climb to and then all share may be the best that there is.
    maybe_optimal = evidence.max_score is None and evidence.gain > 0
    firm = _replicated(evidence) and signal.tied_programs.kind == "different" and not maybe_optimal
    summary = f"{_ties(evidence)}."
    if field.configurations > 1:
        summary += f" {field.level_runs} of {field.runs} runs, of {field.configurations} configurations, end level."
    if maybe_optimal:
        summary += " The task declares no maximum, so that score may also be the best possible."
    return Verdict("assessor-limited", not firm, "ties", summary)


def _ties(evidence: Evidence) -> str:
    signal = evidence.signal
    ties = f"{signal.tied} of {signal.scored} scored candidates got {signal.tied_score:g}"
    return f"{ties}, {SIMILARITY_WORDS[signal.tied_programs.kind]}"


def _replicated(evidence: Evidence) -> bool:
    return evidence.field.runs >= MIN_RUNS and evidence.field.configurations > 1


def _noisy(evidence: Evidence) -> Verdict | None:
    signal = evidence.signal
    shown = 2 * signal.confirmed > evidence.reach.runs
    climbing = shown or signal.drift > signal.noise or evidence.gain > 4 * signal.noise
    if not signal.noise or signal.noise < NOISE_SHARE * signal.spread or climbing:
        return None
    summary = (
        f"One program's score varies by {signal.noise:.3g} between measurements, and different programs'"
        f" scores by {signal.spread:.3g}, so the search is choosing by luck."
    )
    firm = _replicated(evidence) and signal.measured >= MIN_MEASURED and not _open_rivals(evidence)
    return Verdict("assessor-limited", not firm, "noise", summary)


def _open_rivals(evidence: Evidence) -> bool:
    return any(each.standing in ("likely better", "better") for each in evidence.contrasts)


def _rising(evidence: Evidence) -> Verdict | None:
    reach = evidence.reach
    if 2 * reach.rising < reach.runs:
        return None
    if reach.runs > 1:
        summary = f"{reach.rising} of {reach.runs} runs were still gaining after {evidence.candidates:,} candidates."
        summary += f" Not this one. {evidence.stall}" * (not evidence.rising and not evidence.saturated)
    elif reach.longer:
        summary = f"A fork went on gaining after the {evidence.candidates:,} candidates of this run."
    else:
        summary = f"The score is still rising: the last third of the run gained {evidence.late_gain:.3g}."
    shown = reach.rising > MIN_RUNS or (reach.rising == MIN_RUNS and reach.longer_gained > 0)
    firm = shown and reach.rising >= MAJORITY * reach.runs and not _open_rivals(evidence)
    return Verdict("budget-limited", not firm, "rising", summary + _losses(evidence))


def _mixed(evidence: Evidence) -> Verdict | None:
    reach = evidence.reach
    if not evidence.rising or not reach.rising:  # If it is not counted, a fork has shown that it gains no more.
        return None
    summary = (
        f"This run is still rising, but {reach.runs - reach.rising} of the {reach.runs} with its settings are not."
    )
    return Verdict("undetermined", True, "mixed", summary + _losses(evidence))


def _divided(evidence: Evidence) -> Verdict | None:
    if len(basins := evidence.basins) < 2:
        return None
    summary = (
        f"{_stall(evidence)} Repeats end in different basins ({in_words(basins)}), so luck decides where a run ends."
    )
    return Verdict("stalled", True, "basins", summary + _losses(evidence))


def _by_elimination(evidence: Evidence) -> Verdict | None:
    tried = {
        component: [each for each in evidence.contrasts if each.component == component and not each.forked]
        for component in _LIMITED
    }
    if sum(each.runs for each in tried["mechanism"]) < MIN_RUNS or evidence.reach.runs < 2:
        return None
    if any(each.standing != "not ahead" for each in evidence.contrasts):
        return None
    if any(abs(each.gain) <= evidence.margin for each in tried["generator"]) and evidence.max_score is None:
        summary = f"{_stall(evidence)} Other generators and methods end at the same level. It may be the best."
        return Verdict("saturated", True, "elimination", summary)
    rest = "no generator that was tried does either" if tried["generator"] else "no other generator has been tried"
    summary = f"{_stall(evidence)} No other method does better, and {rest}."
    return Verdict("generator-limited", True, "elimination", summary + _losses(evidence))


def _stalled(evidence: Evidence) -> Verdict:
    summary = _stall(evidence)
    if evidence.leader and has_room(evidence):
        summary += f" Run {evidence.leader[0]} reached {evidence.leader[1]:.7g}, so there is more to gain."
    elif evidence.leader:
        summary += f" No other run of this task has done much better: the best reached {evidence.leader[1]:.7g}."
    return Verdict("stalled", True, "stall", summary + _losses(evidence))


def has_room(evidence: Evidence) -> bool:
    """Whether another run of the task has done clearly better."""
    lead = Judge(evidence.direction).gain(evidence.leader[1], evidence.best_score) if evidence.leader else 0.0
    return lead > evidence.margin


def _stall(evidence: Evidence) -> str:
    return evidence.stall or "The score was rising, but a longer run gained no more."


def _losses(evidence: Evidence) -> str:
    waste = evidence.waste
    return f" {waste.sentence}" if waste and waste.is_notable and evidence.prompted else ""
