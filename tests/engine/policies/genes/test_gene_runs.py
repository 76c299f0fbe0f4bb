"""Genes in the real engine, with a scripted model."""

import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from evolog.engine.exchange.histories.copying import copy_run
from evolog.engine.loop.replay import first_step
from evolog.engine.policies.genes.policy import Genes
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.reports import gene_library
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.reader import END, Log
from evolog.eventlog.writer import Writer
from support import genes
from support.genes import CRATES, LESSON, POEMS, PRICE, WARNING, asset, catalog, stock, until_first_verdict, world
from support.runs import assert_sound, column, rows
from support.simulation import finish

STAGES = ["scanned", "signalled", "intended", "mutated", "validated", "solidified"]


def changes(db):
    return column(db, "SELECT change FROM gene_events WHERE change NOT IN ('measured', 'imported') ORDER BY seq")


def test_one_run_learns_a_warning_and_a_related_run_starts_with_it(db):
    first = world(unwarned=1).run(db, genes="evolve", budget=30)
    assert changes(db) == STAGES
    (gene,) = catalog(db)
    assert gene.standing == "solid"
    usage = first.usage
    assert (usage.proposed, usage.gene_trials, usage.gene_calls) == (30, 10, 11)
    assert usage.gene_cost == pytest.approx(11 * PRICE)

    second = world(1, unwarned=1, task=CRATES).run(db, name="second", budget=20)
    without = world(1, unwarned=1, task=CRATES).run(db, budget=20, genes="off")
    assert second.candidates[1].gene == gene.gene
    assert 0 < second.statuses["crashed"] < 8 and without.statuses["crashed"] == 20
    prompts = "SELECT gene, control_for, system_prompt FROM candidates JOIN model_calls USING (run, candidate)"
    for given, withheld, prompt in rows(db, f"{prompts} WHERE run = 'second'"):
        assert {given, withheld} == {gene.gene, None}
        assert prompt.count("<strategy-gene>") == prompt.count(f"AVOID: {WARNING}") == bool(given)
    assert catalog(db)[0].effect.low > 0
    assert_sound(db)


def test_the_sides_of_a_pair_differ_only_in_the_gene(db):
    world(unwarned=1).run(db, genes="evolve", budget=30, models=["a", "b", "mutate"], **{"model.mutate.weight": 0})
    (pairs,) = column(db, "SELECT json_extract(detail, '$.pairs') FROM gene_events WHERE change = 'validated'")
    calls = {
        row[0]: row[1:] for row in rows(db, "SELECT candidate, system_prompt, model, user_prompt FROM model_calls")
    }
    for pair in json.loads(pairs):
        (ours, *rest), (theirs, *others) = calls[pair["treated"]], calls[pair["control"]]
        assert rest == others and ours.startswith(theirs + "\n\n<strategy-gene>")


def test_a_model_that_repeats_itself_word_for_word_still_learns(db):
    def respond(model, request):
        return (
            LESSON
            if genes.is_gene_question(request)
            else f"```\nx = 2\n{'y = x / 0' * (WARNING not in request.system)}\n```"
        )

    stubborn = world()
    stubborn.respond = respond
    stubborn.run(db, genes="evolve", budget=30, workers=3)
    assert changes(db)[:6] == STAGES


def test_an_unrelated_task_gets_no_gene_until_it_shows_the_error(db):
    stock(db, asset(signals=["packing", "errsig:ZeroDivisionError"]))
    calm = world(unwarned=0, task=POEMS).run(db, budget=8)
    assert not any(each.gene for each in calm.candidates)
    erring = world(unwarned=1, task=POEMS).run(db, budget=8)
    assert erring.candidates[1].gene is None and any(each.gene for each in erring.candidates)


@pytest.mark.parametrize(("warned", "most"), [(0.5, 1), (0.9, 0)])
def test_useless_and_harmful_genes_are_not_solidified(tmp_path, warned, most):
    standings = []
    for seed in range(10):
        until_first_verdict(world(seed, 0.5, warned), db := tmp_path / f"{seed}.db", seed)
        standings += [each.standing for each in catalog(db)]
    assert len(standings) == 10 and standings.count("rejected") >= 10 - most


def test_trials_keep_to_their_share_and_a_rejected_gene_is_not_used(db):
    lessons = (f"AVOID: habit {number}" for number in range(99))
    run = world(1, warned=0.8, lesson=lambda request: next(lessons)).run(db, genes="evolve", budget=60)
    assert {each.standing for each in catalog(db)} == {"rejected"}
    assert 10 <= run.usage.gene_trials <= 24 and run.usage.proposed == 60
    assert column(db, "SELECT count(*) FROM candidates WHERE gene IS NOT NULL AND method != 'gene-trial'") == [0]


def test_a_harmful_gene_is_retired(db):
    stock(db)
    run = world(unwarned=0, warned=1).run(db, budget=70)
    assert catalog(db)[0].standing == "retired"
    assert not any(each.gene for each in run.candidates[-10:])
    assert_sound(db)


def test_a_revision_is_tried_against_its_source_and_takes_its_place(db):
    (source,) = stock(db, asset(strategy=["AVOID: long names"]))
    run = world(unwarned=1).run(db, genes="evolve", budget=30)
    new, old = catalog(db)
    assert (new.source, new.standing, old.standing) == (source, "solid", "superseded")
    assert {each.gene for each in run.candidates if each.method == "gene-trial"} == {source, new.gene}
    (text,) = column(db, "SELECT text FROM gene_events WHERE change = 'mutated'")
    assert json.loads(text)["strategy"][-2:] == [f"AVOID: {WARNING}", "AVOID: long names"]


@pytest.mark.parametrize(
    ("scores", "finding", "intent"),
    [
        (lambda trial: 1.0, "stagnation", "innovate"),
        (lambda trial: Outcome("scored", genes.score(trial), cases=(0.0, 2.0)), "failed cases", "optimize"),
    ],
)
def test_other_findings_choose_other_intents(db, scores, finding, intent):
    calm = world(unwarned=0, improves=1)
    calm.score = scores
    calm.run(db, genes="evolve", budget=30)
    detail = json.loads(column(db, "SELECT detail FROM gene_events WHERE change = 'intended' ORDER BY seq")[0])
    assert (detail["finding"]["kind"], detail["intent"]) == (finding, intent)


def test_useless_answers_cost_a_few_calls_and_no_candidate(db):
    run = world(unwarned=1, lesson="I cannot say.").run(db, genes="evolve", budget=60)
    assert changes(db)[:4] == [*STAGES[:3], "abandoned"] and catalog(db) == []
    assert run.usage.gene_trials == 0 and run.usage.gene_calls == 6


def test_held_out_scores_reach_no_gene(db):
    secretive = world(unwarned=0)
    secretive.score = lambda trial: Outcome("scored", 1.0, hidden={"test": 0.31337})
    secretive.run(db, genes="evolve", budget=30)
    prompts = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'gene'")
    assert prompts and not any("31337" in each for each in prompts)


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_every_search_method_evolves_genes(db, search):
    async def no_script(*arguments):
        return None, "There is no sandbox."

    world(unwarned=1, jitter=3, call=no_script).run(db, genes="evolve", budget=30, search=search, workers=3)
    assert changes(db)[:6] == STAGES
    assert_sound(db)


def test_use_adds_nothing_while_the_library_is_empty_or_no_model_reads(tmp_path):
    def events(name, stocked=False, **given):
        if stocked:
            stock(tmp_path / name)
        world().run(tmp_path / name, budget=8, **given)
        return rows(tmp_path / name, "SELECT type, candidate, score FROM events WHERE run != ''")

    assert events("use.db") == events("off.db", genes="off")
    assert events("mutate.db", True, models=["mutate"]) == events("plain.db", models=["mutate"], genes="off")


def test_a_run_replays_though_another_changed_the_library_meanwhile(db):
    steps = [lambda: gene_library.retire("guard", db), lambda: world(unwarned=1).run(db, genes="evolve", budget=30)]

    def meddle(run, records):
        if steps and len(run.candidates) >= (5 if len(steps) == 2 else 15):
            with ThreadPoolExecutor() as pool:
                pool.submit(steps.pop()).result()

    crates = world(task=CRATES)
    given = {"models": ["scripted"], "workers": 1, "budget": 20, "seed": 0}
    run = finish(launch.start(crates.loaded, given, db=db, outside=crates.outside), meddle)
    guided = [each.id for each in run.candidates if each.gene]
    assert guided and min(guided) >= 5 and max(guided) < 15
    assert_sound(db)


def test_forks_and_copies_count_no_evidence_twice(db):
    stock(db)
    world().run(db, name="first", budget=25)
    (before,) = catalog(db)
    (middle,) = column(db, "SELECT seq FROM candidates WHERE candidate = 19")
    world().fork(db, "first", middle - 1, budget=18)
    with Log(db) as source, Writer(db) as target, target.transaction():
        copy_run(source, "first", target, "copy")
    assert before.treated and catalog(db) == [before]
    assert_sound(db)


def test_a_run_that_moves_to_another_log_replays_and_goes_on_with_that_library(db, tmp_path):
    stock(db)
    world().run(db, name="first", budget=12)
    with Log(db) as source, Writer(elsewhere := tmp_path / "other.db") as target, target.transaction():
        copy_run(source, "first", target, "first")
    run = world(1).resume(elsewhere, budget=18)
    assert any(each.gene for each in run.candidates[:13]) and not any(each.gene for each in run.candidates[13:])
    assert_sound(elsewhere)


def test_a_trial_survives_a_crash_but_is_not_judged_again_in_a_fork(db):
    def crash(run, records):
        if run.usage.gene_trials == 5:
            raise RuntimeError("the power went")

    erring = world(unwarned=1)
    given = {"models": ["scripted"], "workers": 1, "budget": 30, "genes": "evolve", "seed": 0}
    with pytest.raises(RuntimeError, match="power"):
        finish(launch.start(erring.loaded, given, db=db, name="first", outside=erring.outside), crash)
    erring.fork(db, "first", name="fork")
    assert "validated" not in changes(db) and catalog(db)[0].standing == "on trial"
    erring.resume(db, "first")
    assert catalog(db)[0].standing == "solid"
    assert_sound(db)


def test_evidence_is_reported_when_a_target_ends_the_run(db):
    stock(db)
    run = world(unwarned=0, improves=1).run(db, target=4, **{"genes.control": 0.5})
    (gene,) = catalog(db)
    assert run.usage.proposed % 10 and gene.treated + gene.controls == run.usage.proposed


def test_a_run_can_be_held_to_an_earlier_library(db):
    (early,), _ = stock(db), stock(db, asset("gene_late", ["packing", "boxes"]))
    assert {each.gene for each in world().run(db, budget=9, **{"genes.library_at": 1}).candidates} == {None, early}
    assert {each.gene for each in world().run(db, budget=3, **{"genes.library_at": 0}).candidates} == {None}
    assert_sound(db)


def test_the_policy_survives_a_snapshot_at_every_event(db):
    stock(db, asset(strategy=["AVOID: long names"]))
    run = world(unwarned=1).run(db, genes="evolve", budget=26, workers=2)
    with Log(db) as log:
        fold = first_step(log, run.name, END, {})
        for record in log.records(run.name, fold.run.seq):
            fold.apply(record)
            policy = fold.policies["genes"]
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(policy), type=Genes) == policy
