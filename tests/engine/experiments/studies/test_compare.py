"""`compare` and `report`, on imported runs whose scores are known."""

import re
import sys
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from random import Random
from xml.etree import ElementTree

import pytest

from evolog.engine.experiments.studies.plot_data import fronts
from evolog.engine.models.model import Reply, Terms
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.reader import Log
from evolog.tui.cli.compare import compared
from support.histories import command, command_json, line, write_history
from support.landscapes import value_of, world
from support.simulation import Simulation

LOW, HIGH = [1, 2, 3, 4, 5], [11, 12, 13, 14, 15]


@pytest.fixture
def record(db, tmp_path):
    def add(search, finals, generator="g", task="t", start=0.0, length=2, **more):
        """Each run gets its final score with its last candidate."""
        lines = [
            line(step, step - 1 if step else None, score, f"{task}-{generator}-{search}-{number}")
            | {"search": search, "generator": generator, "task": task}
            | more
            for number, final in enumerate(finals)
            for step, score in enumerate([None if final is None else start] * length + [final])
        ]
        command("import", write_history(tmp_path / "history.jsonl", lines), db=db)

    return add


def verdicts(db, *arguments):
    found = command_json("compare", *arguments, db=db)["comparisons"]
    return {(each["configuration"], each["against"]): each["verdict"] for each in found}


@pytest.mark.parametrize(("direction", "start", "verdict"), [("maximize", 0, "better"), ("minimize", 20, "worse")])
def test_a_method_meets_best_of_n_in_the_tasks_direction(db, record, direction, start, verdict):
    record("greedy", HIGH, direction=direction, start=start)
    record("best-of-n", LOW, direction=direction, start=start)
    (found,) = command_json("compare", db=db)["comparisons"]
    assert (found["configuration"], found["against"], found["verdict"]) == ("greedy", "best-of-n", verdict)
    assert (found["probability"], found["gains"]) == ((1, {"t": 10}) if verdict == "better" else (0, {"t": -10}))
    assert found["corrected_p"] == pytest.approx(2 / 252)
    assert verdicts(db, "--against", "greedy").keys() == {("best-of-n", "greedy")}


def test_a_run_with_no_score_is_the_worst_and_not_missing(db, record):
    record("greedy", [99, None, None, None, None])
    record("best-of-n", LOW)
    found = command_json("compare", db=db)
    assert (found["comparisons"][0]["runs"], found["comparisons"][0]["probability"]) == ([5, 5], 0.2)
    assert [each["median"] for each in found["tasks"][0]["configurations"]] == [3, None]
    assert "5 (4 with no score)" in command("compare", db=db).stdout


def test_three_clear_repeats_are_too_few_though_their_interval_leaves_out_a_half(db, record):
    record("greedy", HIGH[:3])
    record("best-of-n", LOW[:3])
    (found,) = command_json("compare", db=db)["comparisons"]
    assert (found["interval"][0] > 0.5, found["verdict"], found["repeats_needed"]) == (True, "too few repeats", 5)


def test_a_result_that_stands_alone_need_not_stand_among_others(db, record):
    record("best-of-n", LOW)
    record("greedy", [3.5, 12, 13, 14, 15])
    assert verdicts(db) == {("greedy", "best-of-n"): "better"}
    record("mcts", LOW)
    assert set(verdicts(db).values()) == {"no evidence"}
    assert verdicts(db, "*greedy*", "*best-of-n*") == {("greedy", "best-of-n"): "better"}


def test_basins_are_shown_in_place_of_a_mean(db, record):
    record("greedy", [44, 43, 45, 72, 71, 73], max_score=100)
    assert "3 near 44, 3 near 72" in command("compare", db=db).stdout


def test_a_longer_budget_is_cut_to_the_shorter_and_a_stub_is_left_out(db, record):
    record("greedy", HIGH, length=8)
    record("best-of-n", LOW, length=5)
    record("mcts", [50], length=1)
    found = command_json("compare", db=db)
    assert (found["tasks"][0]["budget"], found["comparisons"][0]["verdict"]) == (5, "worse")
    assert ["Left out: t-g-mcts-0" in found["notes"][0], "only up to candidate 5." in found["notes"][1]] == [True, True]


def test_tasks_are_strata_and_their_scores_never_meet(db, record):
    for task, scale in (("small", 1), ("large", 1000)):
        record("greedy", [scale * each for each in HIGH[:3]], task=task)
        record("best-of-n", [scale * each for each in LOW[:3]], task=task)
    record("mcts", HIGH, task="other")
    (found,) = command_json("compare", db=db)["comparisons"]
    assert (found["probability"], found["gains"], found["verdict"]) == (1, {"small": 10, "large": 10_000}, "better")


def test_two_checkers_of_one_name_are_kept_apart_and_that_is_said(db):
    for fingerprint, search in (("old", "greedy"), ("new", "best-of-n")):
        world(task={"fingerprint": fingerprint}).run(db, search=search, budget=2)
    found = command_json("compare", db=db)
    assert (len(found["tasks"]), found["comparisons"]) == (2, [])
    assert "2 tasks named simulated" in found["notes"][0]


def test_a_fork_is_no_repeat_and_other_settings_are_another_configuration(db):
    scripted = world(respond=None)
    scripted.run(db, "first", search="best-of-n", budget=4)
    scripted.fork(db, "first", name="copy")
    scripted.run(db, "tuned", search="best-of-n", budget=4, seed=1, **{"best-of-n.n": 2})
    found = command_json("compare", db=db)
    assert sorted(each["runs"] for each in found["tasks"][0]["configurations"]) == [["first"], ["tuned"]]
    assert found["comparisons"][0]["configuration"].endswith("best-of-n.n=2")
    assert "Left out: copy" in found["notes"][0]


def test_runs_from_another_start_or_with_another_patience_are_told_apart(db):
    scripted = world()
    scripted.run(db, "cold", search="greedy", budget=1)
    for patience in (5, 6):
        given = {"auto.patience": patience, "model.patience": patience}
        replace(scripted, initial="x = 9.0\n").run(db, f"warm-{patience}", search="auto", budget=1, **given)
    found = command_json("compare", db=db)["tasks"][0]["configurations"]
    variants = {each["runs"][0]: re.sub(r"initial=\w+", "initial", each["setup"]["variant"]) for each in found}
    assert variants == {"cold": "initial", "warm-5": "initial auto.patience=5", "warm-6": "initial auto.patience=6"}


def test_imported_runs_are_repeats_whatever_their_first_programs(db, tmp_path):
    lines = [line(step, run=run, code=f"{run} = {step}", task="t") for run in "ab" for step in range(2)]
    command("import", write_history(tmp_path / "history.jsonl", lines), db=db)
    assert [each["runs"] for each in command_json("compare", db=db)["tasks"][0]["configurations"]] == [["a", "b"]]


def test_a_method_that_helps_one_generator_alone_is_an_interaction(db, record):
    rng = Random(0)
    for generator, search, centre in (
        ("a", "best-of-n", 21),
        ("a", "evox", 67),
        ("b", "best-of-n", 44),
        ("b", "evox", 44),
    ):
        record(search, [rng.gauss(centre, 2) for _ in range(5)], generator)
    assert command_json("compare", db=db)["interaction"]["verdict"] == "interaction"
    assert verdicts(db)["a, evox", "a, best-of-n"] == "better"
    assert verdicts(db)["b, evox", "b, best-of-n"] == "no evidence"


def priced(db, name, dollars, steps, **given):
    """A run whose every call costs so much, and whose scores climb by so much with each."""
    values = iter(range(1, 99))

    def respond(model, request):
        return Reply(f"```python\nx = {next(values) * steps}\n```", input_tokens=1, output_tokens=1, cost=dollars)

    scripted = Simulation(
        lambda trial: float(trial.code.split("=")[1]), respond, initial="x = 0.0\n", terms=Terms(0, 1)
    )
    scripted.run(db, name, **{"models": [name], "search": "best-of-n", "workers": 1, "budget": 8} | given)


def medians(db, *arguments):
    (task,) = command_json("compare", *arguments, db=db)["tasks"]
    return [(each["configuration"], pytest.approx(each["median"])) for each in task["configurations"]]


def test_the_better_model_by_candidates_can_be_the_worse_by_dollars(db, tmp_path):
    priced(db, "cheap", 0.25, 1.0)
    priced(db, "dear", 1.0, 3.0)
    assert medians(db) == [("dear", 24), ("cheap", 8)]
    assert medians(db, "--rank-by", "cost") == [("cheap", 8), ("dear", 6)]
    assert medians(db, "--rank-by", "area") == [("cheap", 3.5), ("dear", 1.5)]
    assert medians(db, "--cost", 4) == [("dear", 12), ("cheap", 8)]
    assert "1 of 2 runs ended having spent less" in command("compare", "--cost", 4, db=db).stdout
    assert "--cost with" in command("compare", "--cost", 4, "--budget", 2, db=db, expect=2).stderr
    command("report", "--rank-by", "area", "-o", tmp_path, db=db)
    assert "dollars" in Page(tmp_path / "report.html").plots["Score against dollars"]


def test_a_run_of_unknown_cost_is_not_ranked_as_free(db):
    priced(db, "unknown", None, 9.0)
    assert "known cost" in command("compare", "--rank-by", "cost", db=db, expect=2).stderr
    priced(db, "cheap", 0.25, 1.0)
    assert "Left out: unknown. Their cost is not known" in command("compare", "--rank-by", "cost", db=db).stdout


def test_a_run_that_a_cap_ended_early_is_not_ranked_against_whole_ones(db):
    priced(db, "cheap", 0.01, 1.0, max_cost=5)
    priced(db, "dear", 1.0, 1.0, max_cost=5)
    assert [median for _, median in medians(db)] == [5, 5]
    assert "only up to candidate 5" in command_json("compare", db=db)["notes"][0]


def test_phases_of_one_search_are_no_repeats_but_runs_from_one_winner_are(db, tmp_path):
    ends = {"first": (0, 1), "second": (1, 2), "second-again": (1, 2.5), "third": (2, 3), "fresh": (0.1, 0.9)}
    lines = [
        line(step, score=score, run=run, code=f"x = {score}", task="t")
        for run, scores in ends.items()
        for step, score in enumerate(scores)
    ]
    command("import", write_history(tmp_path / "history.jsonl", lines), db=db)
    found = command_json("compare", db=db)
    arms = [each["runs"] for each in found["tasks"][0]["configurations"]]
    assert arms == [["third"], ["second", "second-again"], ["first", "fresh"]]
    assert "second, second-again, third" in found["notes"][0]


def test_a_mistyped_name_gets_the_nearest(db, record):
    record("greedy", [1])
    assert "t-g-greedy-0" in command("compare", "t-g-gredy-0", db=db, expect=2).stderr
    assert "greedy" in command("compare", "--against", "gredy", db=db, expect=2).stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.plots = set(), "", {}
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.plots[dict(attributes)["alt"]] = "".join(ElementTree.fromstring(b64decode(source)).itertext())

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_file_in_which_names_stay_text(db, record, tmp_path):
    odd = "<script>$x^{$ & 日本</script>"
    record("greedy", [*HIGH, None], odd, task="<b>task</b>")
    record("greedy", LOW, "_plain", task="<b>task</b>", start=-sys.float_info.max)  # As some checkers penalize.
    command("report", "-o", tmp_path, db=db)
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "b", "link", "a"}
    assert not re.search("https?:", (tmp_path / "report.html").read_text())
    assert list(page.plots) == ["Scores per configuration", "Progress", "Time to saturation"]
    assert all(odd in text for text in (page.text, *page.plots.values()))
    assert "1 with no score" in page.plots["Scores per configuration"]


def test_the_report_draws_the_gap_and_replaces_nothing_but_a_report(db, tmp_path):
    world(lambda trial: Outcome("scored", value_of(trial.code), hidden={"test": 0.5})).run(db, budget=6)
    (path := tmp_path / "page.html").write_text("Mine.")
    command("report", "-o", path, db=db, expect=2)
    assert path.read_text() == "Mine."
    command("report", "-o", path := tmp_path / "new" / "page.html", db=db)
    assert "Validation-test gap" in Page(path).plots
    command("report", "--budget", 99, "-o", path, db=db)
    assert "Left out" in Page(path).text


def test_the_report_draws_each_runs_front_as_far_as_it_is_compared(db, tmp_path):
    values = iter([3.0, 1.0, 2.0, 5.0])
    sizes = {0.0: 1, 3.0: 5, 1.0: 2, 2.0: 7, 5.0: 9}

    def score(trial):
        return Outcome("scored", x := float(trial.code[4:]), {"<b>size": sizes[x]})

    scripted = Simulation(score, lambda *_: f"```python\nx = {next(values)}\n```", initial="x = 0.0\n")
    scripted.run(db, "a", budget=4, objectives=["<b>size:min"])
    with Log(db) as log:
        (points,) = fronts(log, compared(log, [], budget=3)[0])["a"].values()
    assert points == [(1, 0), (2, 1), (5, 3)]
    command("report", "-o", tmp_path, db=db)
    assert "<b>size (lower is better)" in Page(tmp_path / "report.html").plots["Front: score against <b>size"]


def test_without_matplotlib_report_says_what_to_install(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in command("report", db=db, expect=1).stderr
