"""A diagnosis as users get it."""

import msgspec

from ....analysis.basins import Basin
from ....analysis.evidence import Evidence
from ....analysis.findings import findings
from ....analysis.forecast import Forecast, forecast
from ....analysis.reading import Progress
from ....analysis.regimes import also
from ....eventlog.events import Regime
from .advice import advise
from .case import Case
from .planning import Experiment


class Diagnosis(msgspec.Struct, frozen=True):
    run: str
    regime: Regime
    provisional: bool
    summary: str
    also: list[Regime]
    forecast: Forecast | None
    next_step: str
    advice: str
    """The command that takes the next step."""
    experiment: Experiment | None
    basins: list[Basin]
    findings: dict[str, str]
    evidence: Evidence


def diagnose(case: Case, horizon: int | None = None) -> Diagnosis:
    """`horizon` is the number of further candidates that the forecast is for."""
    evidence, verdict, advice = case.evidence, case.verdict, advise(case)
    found = dict(findings(evidence))
    if advice.experiment and case.run.resumable and "--probe" not in advice.command:
        found["probe"] = f"--probe can tell more. It would start with {advice.experiment.purpose}."
    return Diagnosis(
        run=case.run.run,
        regime=verdict.regime,
        provisional=verdict.provisional,
        summary=verdict.summary,
        also=also(evidence, verdict),
        forecast=forecast(Progress.of(case.run), horizon),
        next_step=advice.text,
        advice=advice.command,
        experiment=advice.experiment,
        basins=evidence.basins,
        findings=found,
        evidence=evidence,
    )
