"""The six stages by which a run evolves a gene: scan, signal, intent, mutate, validate and solidify."""

from typing import Literal, get_args

import msgspec

from ....eventlog import events as ev
from ...state.state import State
from ..policy import Action
from . import authoring, validation
from .assets import encode
from .catalog import Catalog
from .experiment import WITH, WITHOUT, Arm, Experiment
from .gene import Gene
from .scanning import Watch

Stage = Literal["scan", "signal", "intent", "mutate", "validate", "solidify"]
STAGES: tuple[Stage, ...] = get_args(Stage)
MAX_ATTEMPTS = 2
"""Genes that one run writes for one finding."""
MAX_ABANDONED = 3
"""In a row. A model that cannot write a gene is not paid to try for ever."""
MAX_REPAIRS = 3
"""In a row. The next gene must change the approach."""

_INTENTS: dict[str, ev.Intent] = {
    "error": "repair",
    "failed cases": "optimize",
    "breakthrough": "optimize",
    "stagnation": "innovate",
}


class Cycle(msgspec.Struct):
    """One passage through the stages."""

    stage: Stage = "scan"
    """The one that is due."""
    findings: tuple[ev.Finding, ...] = ()
    signals: tuple[str, ...] = ()
    intended: ev.GeneIntended | None = None
    faults: list[str] = []
    draft: Gene | None = None
    trial: Experiment | None = None
    verdict: validation.Verdict | None = None
    broken: str = ""
    """Why it cannot go on."""


class Evolution(msgspec.Struct):
    cycle: Cycle = msgspec.field(default_factory=Cycle)
    since: int = 0
    """The first candidate after the last cycle."""
    attempts: dict[str, int] = {}
    repairs: int = 0
    abandoned: int = 0
    tried: list[str] = []
    """The advice that has had its trial. A second would double a useless gene's chance."""

    def advance(self, run: State, watch: Watch, catalog: Catalog) -> Action | None:
        """The stages up to the question, for a run that can afford a trial."""
        cycle, model = self.cycle, run.settings.guide_model
        if cycle.stage == "scan" and self.abandoned < MAX_ABANDONED:
            fresh = watch.findings(run, self.since)
            findings = [each for each in fresh if self.attempts.get(each.detail, 0) < MAX_ATTEMPTS]
            return scanned(findings) if findings else None
        if cycle.stage == "signal":
            return signalled(watch.signals(run))
        if cycle.stage == "intent":
            source = next((each.gene for each in catalog.matches(cycle.signals)), None)
            return intended(cycle.findings[0], source, self.repairs)
        if cycle.stage == "mutate" and cycle.intended and model and not cycle.draft:
            source_gene = catalog.genes.get(cycle.intended.source or "")
            return authoring.ask_about_run(run, model, cycle.intended, source_gene, "".join(cycle.faults[-1:]))
        return None

    def conclude(self, run: State, pairs: int) -> ev.Event | None:
        """The stages that follow from what is paid for. `pairs` is the length of trial that the run can afford."""
        cycle = self.cycle
        if cycle.broken:
            return ev.GeneAbandoned(cycle.broken)
        if cycle.intended is None:
            return None
        source = cycle.intended.source
        if cycle.stage == "mutate" and cycle.draft and pairs >= validation.MIN_PAIRS:
            return mutated(run, cycle.draft, source, pairs)
        if cycle.stage == "validate" and cycle.trial and cycle.verdict:
            return validated(cycle.trial.gene, source, run.task.name, cycle.signals, cycle.verdict)
        if cycle.stage == "solidify" and cycle.trial:
            return solidified(cycle.trial.gene)
        return None

    def answered(self, run: State, reply: str, catalog: Catalog) -> None:
        cycle = self.cycle
        if cycle.stage != "mutate" or cycle.intended is None:
            return
        try:
            draft = authoring.gene_for_run(run, reply, cycle.intended, catalog.genes.get(cycle.intended.source or ""))
            if draft.advice in self.tried or not catalog.may_try(draft.name):
                raise authoring.Unusable("That gene has been tried. Give other advice.")
            cycle.draft = draft
        except authoring.Unusable as fault:
            cycle.faults.append(str(fault))
            if len(cycle.faults) >= authoring.TRIES:
                cycle.broken = f"The model wrote no usable gene in {len(cycle.faults)} answers. {fault}"

    def settled(self, run: State) -> None:
        trial = self.cycle.trial
        if trial and trial.settle(run) and not self.cycle.verdict:
            pairs = trial.pairs()
            void = len(trial.finished_rounds()) - len(pairs)
            self.cycle.verdict = validation.verdict(pairs, trial.length - void)

    def observe(self, run: State, event: ev.Event, catalog: Catalog) -> None:
        cycle = self.cycle
        match event:
            case ev.GeneScanned(findings=(_, *_)):
                self.cycle = Cycle("signal", event.findings)
            case ev.GeneSignalled() if cycle.stage == "signal":
                cycle.stage, cycle.signals = "intent", event.signals
            case ev.GeneIntended():
                cycle.stage, cycle.intended = "mutate", event
                self.attempts[event.finding.detail] = self.attempts.get(event.finding.detail, 0) + 1
                self.repairs = self.repairs + 1 if event.intent == "repair" else 0
            case ev.GeneMutated() if event.source is None or event.source in catalog.genes:
                self.tried.append(catalog.genes[event.gene].advice)
                control = _carrying(catalog, event.source) if event.source else Arm(event.gene)
                arms = {WITH: _carrying(catalog, event.gene), WITHOUT: control}
                cycle.stage, cycle.trial = "validate", Experiment(event.gene, arms, event.pairs, len(run.candidates))
            case ev.GeneValidated(accepted=True):
                cycle.stage = "solidify"
            case ev.GeneValidated() | ev.GeneSolidified() | ev.GeneAbandoned():
                self.cycle, self.since = Cycle(), len(run.candidates)
                self.abandoned = self.abandoned + 1 if isinstance(event, ev.GeneAbandoned) else 0
            case ev.RunForked() if cycle.stage in ("validate", "solidify"):
                cycle.broken = "The trial under way is left to the run that was forked, or its pairs would count twice."


def scanned(findings: list[ev.Finding]) -> ev.GeneScanned:
    return ev.GeneScanned(tuple(findings), " ".join(f"{each.kind.capitalize()}: {each.detail}." for each in findings))


def signalled(signals: tuple[str, ...]) -> ev.GeneSignalled:
    return ev.GeneSignalled(signals, f"Signals: {', '.join(brief(signals))}.")


def intended(finding: ev.Finding, source: str | None, repairs: int = 0) -> ev.GeneIntended:
    intent, why = _INTENTS[finding.kind], f"{finding.kind}: {finding.detail}"
    if intent == "repair" and repairs >= MAX_REPAIRS:
        intent, why = "innovate", f"{why}, after {repairs} repairs in a row"
    how = f"revising {source}" if source else "with a new gene"
    return ev.GeneIntended(intent, finding, source, f"To {intent}, {how} ({why}).")


def mutated(run: State, gene: Gene, source: str | None, pairs: int) -> ev.GeneMutated:
    reason = f"Wrote {gene.name}, to be tried against {source or 'no gene'} on up to {2 * pairs} candidates."
    return ev.GeneMutated(gene.name, run.texts.put(encode(gene.asset())), source, reason, pairs)


def validated(
    gene: str, against: str | None, task: str, signals: tuple[str, ...], verdict: validation.Verdict
) -> ev.GeneValidated:
    outcome = "a gain" if verdict.accepted else "no clear gain"
    reason = f"{gene} {verdict.record} against {against or 'no gene'}: {outcome}."
    odds = round(validation.odds(verdict.pairs), 3)
    return ev.GeneValidated(gene, against, task, brief(signals), verdict.pairs, odds, verdict.accepted, reason)


def solidified(gene: str) -> ev.GeneSolidified:
    return ev.GeneSolidified(gene, f"{gene} is solid, and every run that it matches will use it.")


def brief(signals: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(each for each in signals if not each.startswith("about:"))


def _carrying(catalog: Catalog, name: str) -> Arm:
    return Arm(name, catalog.genes[name].block())
