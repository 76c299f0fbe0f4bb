"""The library as plain data, for the commands and the screen."""

from pathlib import Path

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.writer import Writer
from ..policies.genes.assets import Asset, asset_id, stored
from ..policies.genes.evidence import VALID, Estimate, effect
from ..policies.genes.library import Library, library_of
from ..policies.genes.records import capsule, changes, validations


class Overview(msgspec.Struct):
    gene: str
    id: str
    category: str
    standing: str
    """A standing, or `superseded` if a revision has taken its place."""
    summary: str
    source: str | None
    effect: Estimate | None
    treated: int
    controls: int
    treated_failures: int
    control_failures: int


class Step(msgspec.Struct):
    run: str | None
    seq: int
    change: str
    reason: str


class Ancestor(msgspec.Struct):
    gene: str
    changes: list[str]


class Profile(Overview):
    asset_id: str
    text: str
    signals_match: tuple[str, ...]
    lineage: list[Ancestor]
    revisions: list[str]
    history: list[Step]
    capsules: list[Asset]
    asset: Asset


def overviews(library: Library) -> list[Overview]:
    """Those in use first, the solid ones leading, and the newest first among equals."""
    used = {each.gene for each in library.catalog.in_use()}
    rows = []
    for name, listing in reversed(library.catalog.listings.items()):
        gene, treated, controls = library.catalog.genes[name], listing.evidence.treated, listing.evidence.controls
        superseded = name not in used and listing.standing in ("solid", "unvalidated")
        standing = "superseded" if superseded else listing.standing
        counts = sum(treated), sum(controls), sum(treated[:VALID]), sum(controls[:VALID])
        rows.append(
            Overview(
                name, gene.id, gene.category, standing, gene.headline, listing.source, effect(listing.evidence), *counts
            )
        )
    return sorted(rows, key=lambda row: (row.gene not in used, row.standing != "solid"))


def profile(log: Log, library: Library, overview: Overview) -> Profile:
    name = overview.gene
    gene, asset = library.catalog.genes[name], library.asset(name)
    others = (event for _, each in library.entries if isinstance(event := each.event, ev.GeneImported))
    imported = (stored(log.texts[each.text]) for each in others if each.kind == "Capsule")
    own = (capsule(library, each) for each in validations(library) if each.event.gene == name and each.event.accepted)
    capsules = {each["id"]: each for each in (*imported, *own) if each.get("gene") == asset["id"]}
    return Profile(
        **msgspec.structs.asdict(overview),
        asset_id=asset_id(asset),
        text=gene.block(),
        signals_match=gene.patterns,
        lineage=[Ancestor(each, changes(library, each)) for each in library.catalog.lineage(name)],
        revisions=[each.gene for each in library.catalog.listings.values() if each.source == name],
        history=[
            Step(run or None, record.seq, record.event.type.removeprefix("gene_"), getattr(record.event, "reason", ""))
            for run, record in library.history[name]
        ],
        capsules=list(capsules.values()),
        asset=asset,
    )


def retire(wanted: str, db: Path | None) -> str:
    with Log(db) as reader:  # A writer would create a log that is not there.
        name = library_of(reader).find(wanted)
    with Writer(db) as log, log.transaction():
        if library_of(log).catalog.listings[name].standing != "retired":
            log.append(ev.NO_RUN, ev.GeneRetired(name, f"{name} is retired on request."))
    return name
