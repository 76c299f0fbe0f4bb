"""Gene files that are too large, or that hold anything at all."""

import json

from hypothesis import given
from hypothesis import strategies as st

from evolog.engine.errors import InputError
from evolog.engine.exchange.genes.exporting import export_assets
from evolog.engine.exchange.genes.importing import import_assets
from evolog.engine.policies.genes.library import library_of
from evolog.engine.policies.genes.matching import hits
from evolog.engine.reports.gene_library import overviews, profile
from evolog.eventlog.reader import Log
from support.capped import capped
from support.genes import asset
from support.histories import anything, few

FIELDS = ("type", "id", "asset_id", "signals_match", "strategy", "avoid", "summary", "category", "constraints")
FIELDS += ("epigenetic_marks", "content", "intent", "gene", "genes", "capsules", "failed_capsules", "assets")
VALUES = anything(FIELDS, words=("Gene", "Capsule", "EvolutionEvent", "gene_guard", "/(/", "/a/s", '{"a": NaN}'))


def test_past_a_limit_is_refused_and_under_it_is_cheap(tmp_path):
    said = capped(f"""
import json, os
from pathlib import Path
from evolog.engine.errors import InputError
from evolog.engine.experiments.distill import read_document
from evolog.engine.exchange.genes.importing import import_assets
from support.genes import asset

path = Path({str(tmp_path / "g.json")!r})

def attempt(value, read=lambda: import_assets(path, path.with_name("log.db")).genes, size=None):
    path.write_text(json.dumps(value))
    if size:
        os.truncate(path, size)
    try:
        print(len(read()), "read")
    except InputError as error:
        print(error)

attempt([], size=2**26 + 1)
attempt([], lambda: read_document(path), size=2**20 + 1)
attempt([dict(type="Capsule", id="c")] * 50_001)
attempt([asset(str(n)) for n in range(2001)])
attempt([asset(str(n), [f"/{{n}}/"]) for n in range(501)])
attempt(asset(summary="x" * 2**17))
attempt(dict(type="Capsule", id="c", diff="x" * 2**21))
attempt(asset(strategy=["<"] * 20_000, signals=["/(a*)*b/", "|" * 20_000]))
""")
    causes = ["64 MB", "1 MB", "50,000 assets", "2,000 genes", "500 patterns", "131,072", "2,097,152", "1 read"]
    for cause, message in zip(causes, said.splitlines(), strict=True):
        assert cause in message


@few
@given(changes=st.lists(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=3), min_size=2, max_size=2))
def test_any_value_in_any_field_is_refused_or_can_be_shown_and_exported(changes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    capsule = {"id": "c", "gene": "gene_guard"} | changes[1]
    (folder / "genes.json").write_text(json.dumps({"genes": [asset() | changes[0]], "capsules": [capsule]}))
    try:
        imported = import_assets(folder, db := folder / "log.db")
    except InputError as error:
        assert "Nothing was imported" in str(error)
        return
    with Log(db) as log:
        for row in overviews(library := library_of(log)):
            hits(profile(log, library, row).signals_match, ("task:a",))
        for schema in ("sdk", "evolver", None):
            export_assets(log, folder / "out.jsonl", [], schema, force=True)
    again = import_assets(folder / "out.jsonl", folder / "copy.db")
    assert (again.genes, again.others, again.wrong_asset_ids) == (imported.genes, imported.others, [])
