import evolog
from evolog.engine.models.model import Reply, Terms
from support.histories import command, command_json, line, write_history
from support.landscapes import answer, unless_negative, world


def run(db, name, values, price, **settings):
    replies = (Reply(answer(value), cost=price) for value in values)
    scripted = world(unless_negative, lambda *_: next(replies), terms=Terms(1, 1))
    scripted.run(db, name, budget=len(values), search="greedy", **settings)


def test_two_runs_show_their_settings_where_they_part_and_who_leads_at_equal_cost(db):
    run(db, "dear", [2, 5, 6], 1.0)
    run(db, "cheap", [2, 3, 4, 4.5], 0.25)
    found = command_json("diff", "dear", "cheap", db=db)
    assert found["settings"] == {"budget": [3, 4]}
    divergence = found["divergence"]
    assert (divergence["candidate"], divergence["cause"]) == (2, "the model replied differently")
    assert "-x = 5\n+x = 3" in divergence["diff"]
    results = {each["unit"]: (each["amount"], each["best_scores"], each["better"]) for each in found["equal_cost"]}
    assert (results["candidates"], results["dollars"]) == ((4, [6, 4], "dear"), (1, [2, 4.5], "cheap"))
    assert f"event {divergence['seq'][0]} of dear" in command("diff", "dear", "cheap", db=db).stdout


def test_a_repeat_never_parts_and_a_fork_parts_after_its_shared_history(db):
    for name in "ab":
        world().run(db, name, budget=5, search="greedy")
    world().fork(db, "a", name="fork", budget=7, search="mcts")
    with evolog.History(db) as history:
        same, forked = history.diff("a", "b"), history.diff("a", "fork")
    assert (same.settings, same.divergence) == ({}, None) and not any(each.better for each in same.equal_cost)
    assert (forked.settings["search"], forked.settings["forked_from"]) == (("greedy", "mcts"), (None, "a"))
    assert (forked.divergence.seq[0], forked.divergence.candidate) == (None, 6)


def test_candidates_compare_across_runs_and_other_tasks_have_no_leader(db, tmp_path):
    run(db, "a", [2, 5], 0)
    command("import", write_history(tmp_path / "h", [line(0, score=99, run="b:1", code="x = 7\n")]), db=db)
    for one, other in (("a:2", "b:1:0"), ("a", "0")):
        found = command_json("diff", one, other, db=db)
        assert found["diff"].endswith("-x = 5\n+x = 7") and [each["score"] for each in found["candidates"]] == [5, 99]
    found = command_json("diff", "a", "b:1", db=db)
    assert not found["same_task"] and not any(each["better"] for each in found["equal_cost"])
    assert "no candidate 9" in command("diff", "a:9", "a:1", db=db, expect=2).stderr


def test_imported_runs_part_where_their_programs_do_whatever_their_ids(db, tmp_path):
    lines = [line(f"{run}0", run=run, code="x") for run in "ab"]
    lines += [line(f"{run}1", f"{run}0", run=run, code=run) for run in "ab"]
    command("import", write_history(tmp_path / "h", lines), db=db)
    divergence = command_json("diff", "a", "b", db=db)["divergence"]
    assert (divergence["candidate"], divergence["cause"]) == (1, "the programs differ")
    costs = command_json("costs", db=db)
    assert (costs["total"], costs["spending"], costs["cached_share"]) == (0, [], None)
