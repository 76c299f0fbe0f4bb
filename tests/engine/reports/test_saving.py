"""`best -o` never loses what a file holds."""

from random import Random

import pytest

from evolog.engine.programs.bundle import join
from evolog.engine.reports.merge import MergeConflict, merge
from support.histories import command
from support.simulation import Simulation

INITIAL = "a = 1\nb = 1\nc = 1\nd = 1\ne = 1\n"
MINE = "\n\ndef later_work():\n    pass\n"


def edit(name):
    return f"<<<<<<< SEARCH\n{name} = 1\n=======\n{name} = 2\n>>>>>>> REPLACE"


def world(folder, name, initial=INITIAL, **task):
    """Its model raises the variable `name`, which is a gain."""
    task |= {"source": str(folder)}
    return Simulation(lambda trial: trial.code.count("= 2"), lambda *_: edit(name), initial=initial, task=task)


@pytest.fixture
def program(tmp_path, db):
    (folder := tmp_path / "task").mkdir()
    world(folder, "a").run(db, budget=1, search="greedy")
    return folder / "program.py"


@pytest.mark.parametrize(("bom", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_winner_joins_a_later_edit(program, db, bom, ending):
    def saved(text):
        return (bom + text.replace("\n", ending)).encode() + b"# caf\xe9"

    program.write_bytes(saved(INITIAL + MINE))
    program.chmod(0o750)
    for _ in range(2):
        assert "keeps your later edits" in command("best", "-o", program.parent, "--force", db=db).stderr
        assert program.read_bytes() == saved(INITIAL.replace("a = 1", "a = 2") + MINE)
    assert program.stat().st_mode & 0o777 == 0o750 and list(program.parent.iterdir()) == [program]


def test_an_edit_of_the_same_lines_stops_the_saving(program, db):
    program.write_text(mine := "# Mine.\n" + INITIAL.replace("a = 1", "a = 7"))
    assert "nothing was written" in command("best", "-o", program, "--force", db=db, expect=2).stderr
    assert program.read_text() == mine


def test_a_later_winner_replaces_an_earlier_one_that_was_applied(program, db):
    program.write_text(INITIAL + MINE)
    command("best", "-o", program, "--force", db=db)
    later = world(program.parent, "b")
    later.respond = lambda *_: "```\na = 2\nb = 2\nc = 1\nd = 1\ne = 1\n```"
    later.resume(db, budget=2)
    command("best", "-o", program, "--force", db=db)
    assert program.read_text() == "a = 2\nb = 2\nc = 1\nd = 1\ne = 1\n" + MINE


def test_a_file_that_the_winner_left_alone_stays_as_it_is(tmp_path, db):
    files = {"main.py": INITIAL, "units.py": "UNIT = 10\n"}
    world(tmp_path, "c", join(files), spec={"programs": list(files)}).run(db, budget=1, search="greedy")
    (tmp_path / "main.py").write_text(INITIAL)
    (tmp_path / "units.py").write_text(MINE)
    command("best", "-o", tmp_path, "--force", db=db)
    assert [(tmp_path / name).read_text() for name in files] == [INITIAL.replace("c = 1", "c = 2"), MINE]


def test_another_file_gets_the_winner_exactly_and_a_backup_unless_the_log_has_its_text(program, db, tmp_path):
    for content in (INITIAL + MINE, INITIAL, "notes"):
        (target := tmp_path / "best.py").write_text(content)
        command("best", "-o", target, db=db)
        assert target.read_text() == INITIAL.replace("a = 1", "a = 2")
    assert [path.read_text() for path in sorted(tmp_path.glob("best.py.*"))] == [INITIAL + MINE, "notes"]


def test_a_merge_keeps_both_sides_or_refuses():
    rng, base, merged = Random(0), [f"line {number}\n" for number in range(20)], 0

    def changed(label):
        lines = list(base)
        for number in range(rng.randrange(3)):
            at = rng.randrange(len(lines) + 1)
            lines[at : at + rng.randrange(3)] = [f"{label} {number} {each}\n" for each in range(rng.randrange(3))]
        return lines

    for _ in range(300):
        mine, theirs = changed("mine"), changed("theirs")
        try:
            lines = merge(*map("".join, (base, mine, theirs))).splitlines(keepends=True)
        except MergeConflict:
            continue
        merged += 1
        gone = set(base) - set(mine) | set(base) - set(theirs)
        for side in (mine, theirs):
            assert [line for line in lines if line in side] == [line for line in side if line not in gone]
    assert 200 < merged < 300
