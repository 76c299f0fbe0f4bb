"""`evolog genes`: the gene library."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...eventlog.reader import Log
from .. import text
from . import options
from .genes_models import distill, trial
from .output import say, say_fields, say_json, say_table

if TYPE_CHECKING:
    from ...engine.reports.gene_library import Profile

MAX_STEPS = 20
_SCHEMAS = {"evolver": "evolver", "1.6.0": "evolver", "sdk": "sdk", "1.12.1": "sdk", "1.13.0": "sdk"}


@click.group(commands=[distill, trial])
def genes() -> None:
    """Short advice that one run learns and later runs use."""


@genes.command("list")
@options.common
def list_(db: Path | None, as_json: bool) -> None:
    """The genes in the log, and their measured effect."""
    from ...engine.policies.genes.evidence import points
    from ...engine.policies.genes.library import library_of
    from ...engine.reports.gene_library import overviews

    with Log(db) as log:
        rows = overviews(library_of(log))
    if as_json:
        say_json(rows)
    elif not rows:
        say("No genes yet. `evolog run --genes evolve`, `genes distill` and `genes import` add some.")
    else:
        say_table(
            ("gene", "standing", "effect", "with", "without", "summary"),
            [
                (row.gene, row.standing, points(row.effect), row.treated, row.controls, text.one_line(row.summary, 60))
                for row in rows
            ],
        )
        say("\nThe effect is the change in checkpoint pass rate against controls, with its 95% interval.")


@genes.command()
@click.argument("gene")
@options.common
def show(gene: str, db: Path | None, as_json: bool) -> None:
    """A gene's text, lineage, evidence and capsules. GENE is its name, a part of that, or its asset_id."""
    from ...engine.policies.genes.library import library_of
    from ...engine.reports.gene_library import overviews, profile

    with Log(db) as log:
        library = library_of(log)
        name = library.find(gene)
        found = profile(log, library, next(row for row in overviews(library) if row.gene == name))
    if as_json:
        say_json(found)
    else:
        _say_profile(found)


def _say_profile(found: "Profile") -> None:
    from ...engine.policies.genes.evidence import points

    failures = (
        f"{found.treated_failures} of {found.treated} with it, {found.control_failures} of {found.controls} without"
    )
    say_fields([
        ("Gene", found.gene),
        ("Standing", found.standing),
        ("Category", found.category),
        ("Signals", ", ".join(found.signals_match)),
        ("Effect", points(found.effect)),
        ("Failed", failures if found.effect else None),
        ("Revised as", ", ".join(found.revisions)),
        ("asset_id", found.asset_id),
    ])  # fmt: skip
    say(f"\n{found.text}")
    for newer, older in zip(found.lineage, found.lineage[1:], strict=False):
        say("\n".join((f"\n{newer.gene} revises {older.gene}:", *newer.changes)))
    say()
    steps = found.history[:1] + found.history[1:][1 - MAX_STEPS :]
    say_table(("event", "run", "change", "reason"), [(step.seq, step.run, step.change, step.reason) for step in steps])
    if len(steps) < len(found.history):
        say(f"The view gene_events has {len(found.history) - len(steps):,} more.")
    for each in found.capsules:
        say(f"\n{text.one_line(each['id'])}: {text.one_line(str(each.get('summary')), 300)}")


@genes.command("import")
@click.argument("path", type=options.PATH)
@options.common
def import_(path: Path, db: Path | None, as_json: bool) -> None:
    """Add the genes, capsules and events of Evolver's files. PATH is one file, or their folder."""
    from ...engine.exchange.genes.importing import import_assets

    imported = import_assets(path, db)
    if as_json:
        say_json(imported)
    else:
        known = f" The library had {imported.known:,} already." * bool(imported.known)
        others = f" and {text.counted(imported.others, 'other asset')}" * bool(imported.others)
        say(f"Imported {text.counted(len(imported.genes), 'gene')}{others}.{known}")
        for name in imported.genes[:MAX_STEPS]:
            say(f"  {name}")
        if imported.genes:
            say("Runs will use a gene where it matches. Its validation commands are kept as text, and never run.")
    for each in imported.wrong_asset_ids:
        say(f"Warning: {each.id} has a wrong asset_id, and is kept. Its content gives {each.computed}.", err=True)
    for note in imported.notes:
        say(f"Note: {note}", err=as_json)


@genes.command()
@click.argument("path", type=options.PATH)
@click.argument("names", nargs=-1, metavar="[GENE]...")
@click.option(
    "--schema",
    type=click.Choice(list(_SCHEMAS), case_sensitive=False),
    help="evolver (1.6.0), or sdk, the newer and stricter one. Default: each asset as it came.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@options.common
def export(path: Path, names: tuple[str, ...], schema: str | None, force: bool, db: Path | None, as_json: bool) -> None:
    """Write genes (default: all in use) as Evolver's files.

    PATH is a folder, a .json file for the genes alone, or a .jsonl file for one asset a line.
    """
    from ...engine.exchange.genes.exporting import export_assets

    with Log(db) as log:
        exported = export_assets(log, path, names, _SCHEMAS.get(schema or ""), force)
    if as_json:
        say_json(exported)
    else:
        counts = zip((exported.genes, exported.capsules, exported.events), ("gene", "capsule", "event"), strict=True)
        say(f"Wrote {', '.join(text.counted(*each) for each in counts if each[0])} to {path}.")
    for note in exported.notes:
        say(f"Note: {note}", err=as_json)


@genes.command()
@click.argument("gene")
@options.common
def retire(gene: str, db: Path | None, as_json: bool) -> None:
    """Stop every run from using a gene, for good."""
    from ...engine.reports import gene_library

    name = gene_library.retire(gene, db)
    if as_json:
        say_json({"gene": name, "standing": "retired"})
    else:
        say(f"{name} is retired.")
