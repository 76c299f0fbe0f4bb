import os

import pytest

from evolog.engine.programs.bundle import join
from evolog.engine.tasks.contract import Outcome
from support.histories import command, command_json, line, write_history
from support.simulation import Simulation

LOSSES = {1: (0.9, 0.9, 0.9), 2: (0.5, 0.75, 0.4), 3: (0.25, 1.0, 0.6), 4: (0.75, 0.1, 0.5), 5: (0.95, 0.2, 0.1)}
"""Validation, test and selection losses. Each split would choose another program."""


def learn(db, splits=("test", "selection"), **task):
    def score(trial):
        validation, *hidden = LOSSES[int(float(trial.code.split("=")[1]))]
        return Outcome("scored", validation, hidden=dict(zip(splits, hidden, strict=False)))

    replies = (f"```\nx = {value}\n```" for value in range(2, 6))
    Simulation(score, lambda *_: next(replies), task={"direction": "minimize"} | task).run(db, name="ml", budget=4)


def test_show_gives_the_gap_of_each_new_best(db):
    learn(db)
    gaps = command_json("show", db=db)["validation_test_gap"]
    assert [
        (each["candidate"], each["evaluations"], each["validation"], each["test"], each["gap"]) for each in gaps
    ] == [
        (0, 2, 0.9, 0.9, 0),
        (1, 3, 0.5, 0.75, 0.25),
        (2, 4, 0.25, 1.0, 0.75),
    ]
    assert "+0.75" in command("show", db=db).stdout


def test_a_noisy_score_and_its_test_score_come_from_the_same_measurements(db):
    measured = iter([(9, 90), (1, 10), (3, 30), (2, 500)])

    def score(trial):
        validation, test = next(measured)
        return Outcome("scored", validation, hidden={"test": test})

    Simulation(score, task={"noisy": True}).run(db, budget=0, noise_repeats=2)
    (point,) = command_json("show", db=db)["validation_test_gap"]
    assert (point["validation"], point["test"], point["gap"]) == (3.75, 157.5, -153.75)


def test_the_third_split_chooses_among_the_top_and_the_test_score_never_does(db):
    learn(db)
    top = command_json("best", "--top", 3, db=db)
    assert [(each["candidate"], each["selected"]) for each in top] == [(2, False), (1, True), (3, False)]
    assert "The selection split chooses candidate 1, rank 2." in command("best", "--top", 3, db=db).stdout
    assert command("best", db=db).stdout == "x = 3\n"


def test_without_a_third_split_nothing_is_chosen(db):
    learn(db, splits=("test",))
    assert not any("selected" in each for each in command_json("best", "--top", 3, db=db))
    assert "take rank 1" in command("best", "--top", 3, db=db).stdout


@pytest.mark.parametrize("self_reported", [False, True])
def test_self_reported_scores_are_marked(self_reported, db):
    learn(db, spec={"self_reported": self_reported})
    for arguments in (["show"], ["show", "ml", 1], ["best"]):
        assert ("self-reported" in command(*arguments, db=db).output) == self_reported
        assert command_json(*arguments, db=db)["self_reported"] == self_reported


def test_the_tasks_own_files_are_overwritten_only_by_force(tmp_path, db):
    (folder := tmp_path / "task").mkdir()
    for name in ("program.py", "task.toml"):
        (folder / name).write_text("x = 1.0\n")
    (tmp_path / "link").symlink_to(folder)
    os.link(folder / "program.py", tmp_path / "twin.py")
    learn(db, source=str(folder))
    for target in (folder, folder / "program.py", folder / "task.toml", tmp_path / "link", tmp_path / "twin.py"):
        assert "the task's own" in command("best", "-o", target, db=db, expect=2).stderr
    assert {path.read_text() for path in folder.iterdir()} == {"x = 1.0\n"}
    command("best", "-o", folder / "best.py", db=db)
    command("best", "-o", folder, "--force", db=db)
    assert (folder / "best.py").read_text() == (folder / "program.py").read_text() == "x = 3\n"


def test_several_files_are_written_as_several_files(tmp_path, db):
    files = {"main.py": "import lib.util\n", "lib/util.py": "x = 1\n"}
    lines = [line(0, code=join(files), evolog={"programs": list(files)})]
    command("import", write_history(tmp_path / "h", lines), db=db)
    command("best", "-o", tmp_path / "out", db=db)
    command("best", "--top", 1, "-o", tmp_path / "top", db=db)
    for folder in (tmp_path / "out", tmp_path / "top" / "1-candidate-0"):
        assert {name: (folder / name).read_text() for name in files} == files
    assert "needs a folder" in command("best", "-o", tmp_path / "h", db=db, expect=2).stderr


def test_the_names_in_a_log_harm_no_other_file(tmp_path, db, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = (db.name, f"{db.name}-wal", ".git/config")
    lines = [line(0, run=name, code="x", evolog={"programs": [name]}) for name in names]
    command("import", write_history(tmp_path / "h", lines), db=db)
    for run, place in ((names[0], "."), (names[1], "."), (names[2], db)):
        assert "would be lost" in command("best", run, "-o", place, "--force", db=db, expect=2).stderr
    assert "hidden file .git/config" in command("best", "-o", ".", db=db, expect=2).stderr
    command("best", "-o", "~nobody-at-all/", "--force", db=db)
    assert (tmp_path / "~nobody-at-all" / ".git" / "config").read_text() == "x"
    assert command("best", "-o", "-", db=db).stdout == "x"


def test_the_front_is_listed_and_saved(db, tmp_path):
    sizes = {1: 5, 2: 3, 3: 9, 4: 7}

    def score(trial):
        value = float(trial.code.split("=")[1])
        return Outcome("scored", value, {"size": sizes[value]})

    replies = (f"```\nx = {value}\n```" for value in (2, 3, 4))
    Simulation(score, lambda *_: next(replies)).run(db, budget=3, objectives=["size:min"])
    front = command_json("best", "--front", db=db)
    assert sorted((each["candidate"], each["score"], each["metrics"]) for each in front) == [
        (1, 2, {"size": 3}),
        (3, 4, {"size": 7}),
    ]
    assert "size" in command("best", "--front", "-o", tmp_path / "out", db=db).stdout
    assert {path.read_text() for path in tmp_path.glob("out/*/program.py")} == {"x = 2\n", "x = 4\n"}
    learn(db)
    assert "no objectives" in command("best", "--front", db=db, expect=2).stderr
