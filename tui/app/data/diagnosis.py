"""A diagnosis with what its screen plots. Its imports are slow, so they wait until it is asked for."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....eventlog import events as ev
from ....eventlog.events.diagnoses import UNEXPLAINED
from ....eventlog.reader import Log

if TYPE_CHECKING:
    from ....engine.experiments.diagnosis.report import Diagnosis

MAX_POINTS = 4000


@dataclass(frozen=True)
class Findings:
    report: "Diagnosis"
    points: dict[str, list[tuple[float, float]]]
    """The score of a parent and that of its child, by generator."""
    history: list[tuple[int, int, str, str]]
    probing: bool


def regime_label(regime: str, provisional: bool) -> str:
    return regime + "?" * (provisional and regime not in UNEXPLAINED)


def read_findings(log: Log, run: str, until: int) -> Findings:
    from ....analysis.landscape import offspring
    from ....engine.experiments.diagnosis.case import Case
    from ....engine.experiments.diagnosis.probe import is_probing
    from ....engine.experiments.diagnosis.report import diagnose

    case = Case.read(log, run, until)
    report = diagnose(case)
    history = [
        (record.seq, event.candidates, regime_label(event.regime, getattr(event, "provisional", True)), event.summary)
        for record in log.records(run, until=until, types=(ev.Diagnosed.type, ev.ProbeFinished.type))
        if isinstance(event := record.event, ev.Diagnosed | ev.ProbeFinished)
    ]
    own = report.evidence.configuration.models
    ranked = dict.fromkeys((*own, *(each.generator for each in report.evidence.landscapes)))
    points: dict[str, list[tuple[float, float]]] = {name: [] for name in list(ranked)[: max(3, len(own))]}
    for step, parent in offspring(case.traces):
        if parent is not None and step.score is not None and step.model in points:
            points[step.model].append((parent, step.score))
    sampled = {name: each[:: 1 + len(each) // MAX_POINTS] for name, each in points.items()}
    return Findings(report, sampled, history, is_probing(log, run))


def probe_budget(log: Log, run: str) -> list[str]:
    from ....engine.experiments.diagnosis.case import Case
    from ....engine.experiments.diagnosis.design import design
    from ...diagnosis import describe_budget

    case = Case.read(log, run)
    return describe_budget(case, asyncio.run(design(case, {})))
