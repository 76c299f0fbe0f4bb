import pytest

from support.genes import WARNING, asset, stock, world
from support.runs import rows
from support.tui import watching


@pytest.fixture
def evolved(db):
    stock(db, asset(strategy=["AVOID: [bold]long\x1b names"]))
    world(unwarned=1).run(db, genes="evolve", budget=30)
    return db


@pytest.fixture
def geneless(db):
    world().run(db, budget=2)
    return db


async def test_the_library_with_lineage_effect_and_cost(evolved):
    async with watching(evolved, size=(160, 48), start="genes") as tui:
        for words in ("solid", "superseded", "revises gene_guard_", f"+ AVOID: {WARNING}", "points (", "won 5, lost 0"):
            assert words in tui.text
        assert "10 of 30 candidates, 11 calls, $0.1100" in tui.text
        await tui.press("j")
        assert "AVOID: [bold]long names" in tui.text and "revised as" in tui.text and "revises" not in tui.text


async def test_rewinding_shows_the_stage_and_the_library_of_that_time(evolved):
    stages = dict(rows(evolved, "SELECT change, seq FROM gene_events"))
    async with watching(evolved, start="genes") as tui:
        await tui.travel(stages["validated"] - 1)
        assert "[validate]" in tui.text and "on trial" in tui.text and "won 5, lost 0" in tui.text
        await tui.travel(stages["intended"])
        assert "[mutate]" in tui.text and "To repair" in tui.text and "on trial" not in tui.text


async def test_there_is_no_tab_without_genes(geneless):
    async with watching(geneless, size=(160, 48)) as tui:
        assert "Overview" in tui.text and "Genes" not in tui.text
