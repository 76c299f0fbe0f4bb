"""The policy that gives prompts their genes, measures them against controls, and evolves new ones."""

import math
from random import Random
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from ....eventlog import events as ev
from ....eventlog.reader import END, Log
from ...registry import reads_prompts
from ...settings import Share
from ...state import limits
from ...state.state import GENE_TRIAL, GENES, Candidate, State, Work
from ..allocation.allocator import in_full
from ..policy import Action, Contributor, Options
from .catalog import CHANGES, Catalog
from .cycle import Evolution
from .evidence import Z99, effect, pass_rate, passed, points, tally
from .experiment import WITH, WITHOUT, Arm, Experiment
from .library import Library, library_of
from .scanning import Watch
from .validation import MIN_PAIRS

BATCH = 10
"""Candidates that are reported to the library at a time."""
MIN_CONTROLS = 5
"""Before a gene can be retired."""


class GenesOptions(Options, frozen=True):
    control: Share = 0.2
    """The share of prompts that go without the gene that matches them, so that its effect can be measured."""
    share: Share = 0.4
    """The most of the budget that trials may take."""
    pairs: Annotated[int, Meta(ge=MIN_PAIRS, le=500)] = 16
    """The most pairs of candidates in one trial."""
    library_at: Annotated[int, Meta(ge=0, le=END)] | None = None
    """See the library only as of this event of the log, so that runs that repeat one another stay independent."""


class Batch(msgspec.Struct):
    treated: list[int] = []
    controls: list[int] = []


class Genes(Contributor):
    name: ClassVar[str] = GENES
    observes: ClassVar[tuple[type[ev.Event], ...]] = (
        *(ev.CandidateChosen, ev.EvaluationFinished, ev.EngineStarted, ev.RunForked, ev.GenesSeen, ev.GeneCompared),
        *(ev.GeneScanned, ev.GeneSignalled, ev.GeneIntended, ev.GeneAbandoned, *CHANGES),
    )
    options: GenesOptions = GenesOptions()
    catalog: Catalog = msgspec.field(default_factory=Catalog)
    seen: int | None = None
    """The library's last change that the catalog has. None if the run may have been in another log since."""
    watch: Watch = msgspec.field(default_factory=Watch)
    evolution: Evolution = msgspec.field(default_factory=Evolution)
    comparison: Experiment | None = None
    open: dict[int, ev.Guidance] = {}
    """The candidates under way that will be evidence on a gene."""
    batches: dict[str, Batch] = {}
    harmful: list[str] = []

    def notes(self, run: State) -> list[str]:
        if run.settings.genes != "evolve":
            return []
        limit, share = run.settings.candidate_limit, self.options.share
        if limit is not None and limit * share < 2 * MIN_PAIRS:
            return [
                f"No gene will be evolved: a trial takes at least {2 * MIN_PAIRS} candidates, and trials may have"
                f" {share:.0%} of the budget of {limit}. Raise --budget or genes.share."
            ]
        if limit is None:
            most = f"up to {2 * self.options.pairs} candidates each, and wait while they are over {share:.0%} of all"
        else:
            most = f"up to {math.floor(limit * share)} of the {limit} candidates"
        return [f"Trials of new genes take {most}. Writing a gene takes a call or two more."]

    def sense(self, log: Log, run: State) -> ev.GenesSeen | None:
        if self.options.library_at is not None:
            return self._sense_once(log, self.options.library_at)
        library = library_of(log)
        theirs, ours = library.catalog.listings, self.catalog.listings
        if library.changed == self.seen or not (theirs or ours):
            return None
        news = tuple(listing for name, listing in theirs.items() if ours.get(name) != listing)
        return ev.GenesSeen(library.changed, news, tuple(name for name in ours if name not in theirs))

    def _sense_once(self, log: Log, at: int) -> ev.GenesSeen | None:
        if self.catalog.listings:
            return None
        listings = Library(log).catch_up(log, at).catalog.listings
        return ev.GenesSeen(at, tuple(listings.values())) if listings else None

    def guidance(self, run: State, model: str, rng: Random) -> ev.Guidance | None:
        """At most one gene: two have been measured to do worse than none."""
        if not self.catalog.listings or not reads_prompts(model):
            return None
        name = self.catalog.select(self.watch.signals(run), rng)
        if name is None:
            return None
        if rng.random() < self.options.control:
            return ev.Guidance(name)
        return ev.Guidance(name, run.texts.put(self.catalog.genes[name].block()))

    def propose(self, run: State, rng: Random) -> ev.CandidateChosen | None:
        """The next candidate of a comparison or a validation, which goes before the search method's."""
        trial = self.evolution.cycle.trial
        if self.comparison and self.comparison.is_open:
            return self.comparison.next(run, rng)
        return trial.next(run, rng, 2 * MIN_PAIRS) if trial and run.settings.genes == "evolve" else None

    def act(self, run: State, rng: Random) -> Action | None:
        if self._affordable_pairs(run) < MIN_PAIRS or limits.spent(run):
            return None
        return self.evolution.advance(run, self.watch, self.catalog)

    def conclude(self, run: State) -> ev.Event | None:
        """What follows at no cost. It is asked even as the run ends, so that no evidence is lost."""
        for name in self.harmful:
            harm = points(effect(self.catalog.listings[name].evidence))
            return ev.GeneRetired(name, f"{name} is retired: it changes the pass rate by {harm}.")
        for name, batch in self.batches.items():
            if batch.treated and batch.controls and (run.ending or len(batch.treated + batch.controls) >= BATCH):
                return _measured(name, batch)
        return self.evolution.conclude(run, self._affordable_pairs(run))

    def allocate(self, run: State, work: Work) -> ev.Allocated | None:
        if run.candidates[work.candidate].method != GENE_TRIAL:
            return None
        return in_full(work, "both sides of a gene's trial are evaluated alike", "gene trial")

    def _affordable_pairs(self, run: State) -> int:
        settings, usage, share = run.settings, run.usage, self.options.share
        if settings.genes != "evolve" or not share:
            return 0
        bounds = (settings.candidate_limit, usage.proposed), (settings.max_evals, usage.full_evaluations + 1)
        rooms = [min(share * limit - usage.gene_trials, limit - used) for limit, used in bounds if limit]
        if not rooms and usage.gene_trials > share * usage.proposed:
            return 0
        return min([self.options.pairs, *(math.floor(room / 2) for room in rooms)])

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        self.evolution.answered(run, reply, self.catalog)

    def settled(self, run: State, candidate: Candidate) -> None:
        is_control = candidate.id in self.open and candidate.gene is None
        self.watch.settled(run, candidate, telling=candidate.method != GENE_TRIAL and not is_control)
        self.evolution.settled(run)
        if candidate.method != GENE_TRIAL and candidate.id in self.open:
            self._count(candidate.id, passed(run, candidate))
        if self.comparison:
            for each in self.comparison.settle(run):
                self._count(each.id, self.comparison.results[each.id])

    def _count(self, candidate: int, checkpoints: int | None) -> None:
        guidance = self.open.pop(candidate, None)
        if guidance and checkpoints is not None:
            batch = self.batches.setdefault(guidance.gene, Batch())
            (batch.treated if guidance.text else batch.controls).append(checkpoints)

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, ev.CandidateChosen):
            self._note_choice(event)
        elif isinstance(event, ev.EvaluationFinished):
            self.watch.evaluated(run, event)
        elif isinstance(event, ev.EngineStarted):
            self.seen = None
        else:
            self._note_library(run, event)
            self.evolution.observe(run, event, self.catalog)

    def _note_choice(self, event: ev.CandidateChosen) -> None:
        counts = event.method != GENE_TRIAL
        if not counts and self.comparison and self.comparison.is_open:
            self.comparison.chosen(event)
            counts = event.choice.tags.get("guidance") in (WITH, WITHOUT)
        elif not counts and (trial := self.evolution.cycle.trial):
            trial.chosen(event)  # These pairs pick the gene for looking good, so they would flatter its effect.
        if counts and event.guidance:
            self.open[event.candidate] = event.guidance

    def _note_library(self, run: State, event: ev.Event) -> None:
        catalog = self.catalog
        if isinstance(event, CHANGES):
            catalog.apply(event, run.texts)
            self.seen = run.seq  # Other runs' changes were sensed under the same lock.
        match event:
            case ev.GenesSeen():
                self.seen = event.upto
                for listing in event.listings:
                    catalog.put(listing, run.texts)
                for name in event.gone:
                    catalog.listings.pop(name, None)
            case ev.GeneMeasured():
                self.batches.pop(event.gene, None)
                self.harmful.append(event.gene)
            case ev.GeneCompared():
                arms = {arm: Arm(event.gene, run.texts[text]) for arm, text in event.conditions.items()}
                self.comparison = Experiment(event.gene, arms, event.rounds, len(run.candidates), from_start=True)
            case ev.RunForked():  # The run that was forked reports these.
                self.open, self.batches = {}, {}
        self.harmful = [name for name in self.harmful if _does_harm(catalog.listings.get(name))]


def _measured(name: str, batch: Batch) -> ev.GeneMeasured:
    treated, controls = tally(batch.treated), tally(batch.controls)
    reason = (
        f"The pass rate was {pass_rate(treated):.0%} for {sum(treated)} with {name},"
        f" and {pass_rate(controls):.0%} for {sum(controls)} without."
    )
    return ev.GeneMeasured(name, treated, controls, reason)


def _does_harm(listing: ev.Listing | None) -> bool:
    """The interval is looked at after every batch, so it is the wider one of 99%."""
    if listing is None or listing.standing == "retired" or sum(listing.evidence.controls) < MIN_CONTROLS:
        return False
    measured = effect(listing.evidence, Z99)
    return measured is not None and measured.high < 0
