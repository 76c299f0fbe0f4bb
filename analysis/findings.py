"""The evidence in sentences, for the command line and the screen."""

from ..words import counted
from .evidence import Evidence
from .reading import SIMILARITY_WORDS

CLIFF = 0.5
MANY_TIES = 0.1


def findings(evidence: Evidence) -> list[tuple[str, str]]:
    """Each with its topic."""
    topics = {
        "signal": _signal,
        "noise": _noise,
        "trend": _trend,
        "ceilings": _ceilings,
        "breakthroughs": _breakthroughs,
        "barrier": _barriers,
        "basins": _basins,
    }
    return [(topic, text) for topic, write in topics.items() if (text := write(evidence))]


def _signal(evidence: Evidence) -> str:
    signal = evidence.signal
    others = {"repeated": signal.repeated, **signal.failures}
    rest = "".join(f", {count:,} {status}" for status, count in others.items() if count)
    text = f"Of {counted(signal.candidates, 'candidate')}, {signal.scored:,} scored{rest}."
    if signal.scored:
        text += f" Distinct scores: {signal.distinct_scores:,}."
    if signal.tied > max(2, MANY_TIES * signal.scored):
        text += f" {signal.tied:,} tie at {signal.tied_score:.7g}, {SIMILARITY_WORDS[signal.tied_programs.kind]}."
    if signal.cliff > CLIFF and signal.scored > 10:
        text += f" A cliff: one gap between scores spans {signal.cliff:.0%} of their range."
    return text


def _noise(evidence: Evidence) -> str:
    signal = evidence.signal
    if not signal.measured:
        return ""
    if not signal.noise:
        return f"None seen (programs measured again: {signal.measured:,})."
    return (
        f"A score varies by {signal.noise:.3g} between measurements and by {signal.spread:.3g} between programs"
        f" (programs measured again: {signal.measured:,})."
    )


def _trend(evidence: Evidence) -> str:
    reach = evidence.reach
    if evidence.best_score is None:
        return ""
    text = f"No gain in {counted(evidence.candidates, 'candidate')}."
    if evidence.gain:
        text = (
            f"Gained {evidence.gain:.4g}, and {evidence.late_gain:.4g} of it in the last third. The last new best"
            f" came at {evidence.candidates - evidence.since_best:,} of {counted(evidence.candidates, 'candidate')}."
        )
    if reach.runs > 1:
        text += f" Still rising: {reach.rising} of {reach.runs} runs."
    if reach.longer:
        text += f" Gained with more budget: {reach.longer_gained} of {reach.longer}."
    return text


def _ceilings(evidence: Evidence) -> str:
    reach = evidence.reach
    if reach.system_ceiling is None or reach.generator_ceiling is None:
        return ""
    maximum = "" if evidence.max_score is None else f" The best possible is {evidence.max_score:.7g}."
    return (
        f"This configuration can reach {reach.system_ceiling:.7g} or better,"
        f" and its generator {reach.generator_ceiling:.7g} or better.{maximum}"
    )


def _breakthroughs(evidence: Evidence) -> str:
    reach = evidence.reach
    runs = f"{reach.breakthroughs} of {counted(reach.runs, 'run')}"
    text = f"{runs} and {reach.breakthrough_rate:.0%} of candidates beat the start."
    if reach.candidates_to_saturation is not None:
        return f"{text} Candidates to the maximum: {reach.candidates_to_saturation:,} (median)."
    if reach.candidates_to_plateau is not None:
        return f"{text} Candidates to 99% of the gain: {reach.candidates_to_plateau:,} (median)."
    return text


def _barriers(evidence: Evidence) -> str:
    return " ".join(
        f"{each.generator} never improved a parent of {each.barrier.score:.7g} or better, in {each.barrier.tries:,}"
        f" tries: the chance is below {each.barrier.chance_below:.1%}."
        for each in evidence.landscapes
        if each.barrier and each.generator in evidence.configuration.models
    )


def _basins(evidence: Evidence) -> str:
    if not (basins := evidence.basins):
        return ""
    listed = "; ".join(
        f"{basin.runs} at {basin.centre:.4g}" + f" (needs {basin.needs} more)" * bool(basin.needs and len(basins) > 1)
        for basin in basins
    )
    more = f" About {evidence.runs_needed} more would settle them." * bool(evidence.runs_needed)
    return f"Runs: {listed}. A gap of {evidence.basin_gap:.3g} separates basins.{more}"
