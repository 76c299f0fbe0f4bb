"""Genes with their standing and evidence. The library has one catalog, and each run a copy of what it has seen."""

import math
from random import Random

import msgspec
from msgspec.structs import replace

from ....eventlog import events as ev
from ....eventlog.texts import Texts
from .assets import stored
from .evidence import effect, with_batch
from .gene import Gene
from .matching import hits

UNVALIDATED_WEIGHT = 0.8
CHANGES = (ev.GeneImported, ev.GeneMutated, ev.GeneValidated, ev.GeneSolidified, ev.GeneMeasured, ev.GeneRetired)
"""The events that can change a catalog."""


class Catalog(msgspec.Struct):
    listings: dict[str, ev.Listing] = {}
    genes: dict[str, Gene] = {}

    def put(self, listing: ev.Listing, texts: Texts) -> None:
        if listing.gene not in self.genes:
            self.genes[listing.gene] = Gene.of(stored(texts[listing.text]))
        self.listings[listing.gene] = listing

    def apply(self, event: ev.Event, texts: Texts) -> None:
        """A run that was copied from another log can speak of genes that this one lacks."""
        old = self.listings.get(getattr(event, "gene", None) or "")
        match event:
            case ev.GeneImported(gene=str(name)) | ev.GeneMutated(gene=name) if old is None or _unproven(old):
                standing: ev.Standing = "on trial" if getattr(event, "pairs", 0) else "unvalidated"
                evidence = old.evidence if old else ev.Evidence()
                self.put(ev.Listing(name, event.text, standing, event.source, evidence), texts)
            case ev.GeneImported() if old:
                self.put(replace(old, text=event.text), texts)
            case ev.GeneValidated(accepted=False) if old and old.standing == "on trial":
                self.put(replace(old, standing="rejected"), texts)
            case ev.GeneSolidified() if old and old.standing != "retired":
                self.put(replace(old, standing="solid"), texts)
            case ev.GeneRetired() if old:
                self.put(replace(old, standing="retired"), texts)
            case ev.GeneMeasured() if old:
                self.put(replace(old, evidence=with_batch(old.evidence, event.treated, event.controls)), texts)

    def may_try(self, name: str) -> bool:
        return name not in self.listings or _unproven(self.listings[name])

    def lineage(self, name: str) -> list[str]:
        """The gene, its source, and so on."""
        line = [name]
        while (source := self.listings[line[-1]].source) and source in self.listings and source not in line:
            line.append(source)
        return line

    def in_use(self) -> list[ev.Listing]:
        """A gene is superseded by a revision that has its id or all of its patterns."""
        usable = [each for each in self.listings.values() if each.standing in ("solid", "unvalidated")]
        superseded = set()
        for revision in usable:
            new = self.genes[revision.gene]
            older = ((name, self.genes[name]) for name in self._outranked_by(revision))
            superseded |= {name for name, old in older if old.id == new.id or {*old.patterns} <= {*new.patterns}}
        return [each for each in usable if each.gene not in superseded]

    def matches(self, signals: tuple[str, ...]) -> list[ev.Listing]:
        """Best first: by measured gain, and then by the patterns that hit. A revision goes in its source's place."""
        ranked, replaced = [], set()
        for listing in self.in_use():
            if count := hits(self.genes[listing.gene].patterns, signals):
                fit = count * (1 if listing.standing == "solid" else UNVALIDATED_WEIGHT)
                ranked.append((-_proven_gain(listing), -fit, listing.gene))
                replaced.update(self._outranked_by(listing))
        return [self.listings[name] for *_, name in sorted(ranked) if name not in replaced]

    def _outranked_by(self, revision: ev.Listing) -> list[str]:
        """Only a solid gene displaces a solid one."""
        older = self.lineage(revision.gene)[1:]
        return [name for name in older if revision.standing == "solid" or self.listings[name].standing != "solid"]

    def select(self, signals: tuple[str, ...], rng: Random) -> str | None:
        """Until a gene has proved itself the choice drifts among the best matches, so that each gets measured."""
        matches = self.matches(signals)
        if not matches:
            return None
        drift = 1 / math.sqrt(len(self.in_use()))
        if _proven_gain(matches[0]) or rng.random() >= drift:
            return matches[0].gene
        return rng.choice(matches[: max(2, math.ceil(drift * len(matches)))]).gene


def _unproven(listing: ev.Listing) -> bool:
    return listing.standing in ("on trial", "rejected")


def _proven_gain(listing: ev.Listing) -> float:
    measured = effect(listing.evidence)
    return max(0, measured.low) if measured else 0
