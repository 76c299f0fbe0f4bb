"""`backtest`, and the estimate of what a live run has missed."""

import json
import math

import pytest
from click.testing import CliRunner

from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.backtest import backtest, settings_for
from evolog.engine.policies.allocation.ledger import Account, Ledger
from evolog.eventlog.reader import Log
from evolog.tui.cli import main
from support.allocation import Bench, mostly_worse, related
from support.runs import rows

QUALITIES = [0.0, *mostly_worse(40)]
KEYS = ("cases_total", "cases_used", "candidates", "full_evaluations", "new_bests", "new_bests_found")


def history(path, db, runs):
    """Each run is a list of case scores, or of None for a failure."""
    lines = [
        {
            "run": name,
            "id": n,
            "parent": 0 if n else None,
            "cases": cases,
            "score": cases and math.fsum(cases) / len(cases),
        }
        for name, run in runs.items()
        for n, cases in enumerate(run)
    ]
    (path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    import_runs(path / "runs.jsonl", db)


def scores(qualities):
    return [[related(quality, case) for case in range(40)] for quality in qualities]


def command(db, *arguments, expect=0):
    result = CliRunner().invoke(main, ["backtest", *arguments, "--db", str(db)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_totals_are_over_valid_candidates_and_nothing_carries_over(tmp_path, db):
    history(tmp_path, db, {"one": [None, *scores([0, -1, 2, 1])], "two": [*scores(QUALITIES), None]})
    before = rows(db, "SELECT count(*) FROM events")
    everything = command(db, "one", "--allocator", "full", "--json")
    assert [everything[key] for key in KEYS] == [160, 160, 4, 4, 2, 2]
    both, alone = command(db, "--json"), command(db, "two", "two", "--json")
    assert both["runs"][1] == alone["runs"][0] and both["candidates"] == 4 + len(QUALITIES)
    assert alone["new_bests_found"] == alone["new_bests"] > 2
    assert 40 * alone["full_evaluations"] < alone["cases_used"] < alone["cases_total"] / 2
    assert f"{both['cases_used']:,} of {both['cases_total']:,}" in command(db, "--each")
    assert rows(db, "SELECT count(*) FROM events") == before


def test_an_allocator_sees_only_the_scores_that_it_asks_for(tmp_path, db):
    """However large, a gain on one case can be found only by running that case."""
    first, loser = scores([0, -5])
    runs = {f"run{case}": [first, [*loser[:case], 1e6, *loser[case + 1 :]]] for case in range(40)}
    history(tmp_path, db, runs)
    totals = command(
        db, "--allocator", "cascade", "--set", "cascade.counterfactual=0", "--set", "cascade.tolerance=0", "--json"
    )
    found = totals["new_bests_found"] - 40
    assert totals["new_bests"] == 80 and found < 12
    assert totals["cases_used"] == 40 * (40 + found) + 4 * (40 - found)


@pytest.mark.parametrize("rule", ["budget=2", "max-evals=2", "MAX_COST=0"])
def test_a_stop_rule_is_refused_however_it_is_spelt(db, rule):
    assert "replays whole runs" in command(db, "--set", rule, expect=2)


@pytest.mark.parametrize("allocator", ["adaptive", "cascade"])
def test_case_scores_at_the_ends_of_the_number_line(tmp_path, db, allocator):
    values = [1e308, -1.7e308, 5e-324, 1.7e308, 0.0, 1.2e308, -1e308]
    lines = [{"run": "a", "id": n, "parent": None, "score": x, "cases": [x] * 12} for n, x in enumerate(values)]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    import_runs(tmp_path / "runs.jsonl", db)
    totals = command(db, "--allocator", allocator, "--json")
    assert (totals["candidates"], totals["new_bests"], totals["new_bests_found"]) == (7, 2, 2)


def test_the_agent_is_backtested_with_a_model_and_refused_without(db):
    bench = Bench(QUALITIES[1:13], agent=lambda request: "PARTIAL_EVAL" if "PARTIAL_EVAL" in request.user else "STOP")
    run = bench.run(db, allocator="full")
    assert "--model" in command(db, "--allocator", "agent", expect=2)
    assert "adaptive" in command(db, "--allocator", "adaptve", expect=2)
    given = {"allocator": "agent", "guide": "scripted", "agent.counterfactual": 0, "agent.warm_up": 2}
    with Log(db) as log:
        totals = backtest(log, run.name, settings_for(given), bench.world.outside)
    assert (totals.full_evaluations, totals.cases_used, totals.model_calls) == (3, 3 * 40 + 10 * 5, 24)


def test_the_ledger_agrees_with_a_count_kept_outside_and_a_backtest_owns_up_to_what_it_cannot_see(db):
    bench = Bench(QUALITIES[1:])
    run = bench.run(db, allocator="adaptive", **{"adaptive.counterfactual": 0.2})
    with Log(db) as log:
        (ledger := Ledger()).read(log, run)
    account = ledger.at(run.seq)
    assert account.cases == len(bench.cases_run) - 40  # Less the re-check.
    assert (account.rejected, account.new_bests) == (run.statuses["discarded"], 1 + len(bench.new_bests()))
    assert sum(account.reasons.values()) == len(bench.completed)
    assert command(db, "--json")["unobserved"] == account.rejected


def test_the_share_missed_scales_the_checks_up_to_all_rejections():
    missed = Account(rejected=100, reasons={"counterfactual": 10}, checked_bests=1, new_bests=10).missed()
    low, high = 1.101, 38.13  # Jeffreys' interval for 1 in 10, in percent.
    assert missed == pytest.approx((0.5, low / (low + 10), high / (high + 10)), abs=1e-3)
    assert Account(rejected=100, new_bests=10).missed() is None


def test_time_saved_is_net_of_the_cost_of_looking():
    """Ten candidates were stopped after 2 of 10 cases, which took 5 + 2 s, and one took 5 + 10 s for all."""
    timings = (11, 30, 85, 140, 290)
    assert Account(rejected=10, scored=1, seconds=85, timings=timings).seconds_saved(10) == pytest.approx(80)
