from random import Random

import pytest

import evolog
from evolog.engine.programs.bundle import join
from support.histories import command, command_json, line, write_history
from support.model_server import ModelServer
from support.runs import make_task


def imported(db, *lines):
    command("import", write_history(db.with_name("h"), lines), db=db)


def code(words):
    return "".join(f"{word}\n" for word in words.split())


def blamed(db, *arguments):
    return [(each["text"], each["candidate"], each["gain"]) for each in command_json("blame", *arguments, db=db)]


def test_each_line_goes_to_the_step_that_wrote_it(db):
    imported(
        db,
        line(0, None, 9, code=code("a b c d"), direction="minimize"),
        line(1, 0, None, code=code("a B c d")),
        line(2, 1, 7, code=code("a B c d e"), evolog={"plan": "Add e."}),
        line(3, None, 8, code=code("z a b c")),
        line(4, 2, 6),
        line(5, 4, 3, code=code("z a B x d e"), evolog={"mates": [3]}),
    )
    assert blamed(db) == [("z", 3, 1), ("a", 0, None), ("B", 1, None), ("x", 5, 3), ("d", 0, None), ("e", 2, 2)]
    assert blamed(db, 3) == blamed(db, "a", 3) == [("z", 3, 1), *((text, 0, None) for text in "abc")]
    assert "Add e." in command("blame", db=db).stdout
    with evolog.History(db) as history:
        assert [each.new_best for each in history.blame()] == [False, False, False, True, False, True]
    for arguments, cause in ((["4"], "no program"), (["6"], "no candidate 6"), (["--ablate"], "no checker")):
        assert cause in command("blame", *arguments, db=db, expect=2).stderr


def test_lines_are_numbered_in_their_own_files(db):
    before, after = ({"a.py": code("x y"), "b.py": code(words)} for words in ("x", "x z"))
    imported(db, line(0, code=join(before), evolog={"programs": list(before)}), line(1, 0, 2, code=join(after)))
    found = [(each["file"], each["line"], each["candidate"]) for each in command_json("blame", db=db)]
    assert found == [("a.py", 1, 0), ("a.py", 2, 0), ("b.py", 1, 0), ("b.py", 2, 1)]


def test_random_edits_are_traced_to_their_authors(db):
    rng, programs = Random(0), [[f"0.{each}" for each in range(12)]]
    lines = [line(0, score=0, code=code(" ".join(programs[0])))]
    for number in range(1, 60):
        program = list(programs[parent := rng.randrange(max(0, number - 3), number)])
        for edit in range(3):
            at = rng.randint(0, len(program))
            program[at : at + rng.randrange(3)] = [f"{number}.{edit}{each}" for each in range(rng.randrange(4))]
        programs.append(program)
        lines.append(line(number, parent, number, code=code(" ".join(program))))
    imported(db, *lines)
    for number in (20, 40, 59):
        assert [each[:2] for each in blamed(db, number)] == [(text, int(float(text))) for text in programs[number]]


def program(statements):
    return "def solve():\n" + "".join(f"    {each}\n" for each in f"x = 1;{statements};return x".split(";"))


@pytest.mark.parametrize("noise", ["", " + __import__('os').urandom(1)[0] / 2550"], ids=["exact", "noisy"])
def test_ablation_tells_which_changes_the_score_needs(db, tmp_path, noise):
    history = [
        "x -= 2;a = 0;b = 0;c = 0",
        "x -= 2;a = 0;x += 5;b = 0;c = 0",
        "a = 0;x += 5;b = 0;c = 0",
        "a = 0;x += 5;b = 0;x = max(x, 9);c = 0",
        "a = 0;x += 5;b = 0;x = max(x, 9);c = 0;y = 1;x += 2 * y",
        "a = 0;x += 5;b = 0;x = max(x, 9);c = 0;y = 1;x = 99 * y - 3 * (x > 9)",
    ]
    task = make_task(tmp_path / "task", None, f"def check(answer):\n    return answer{noise}\n")
    (task / "program.py").write_text(program(history[0]))
    replies = (f"```python\n{program(each)}```" for each in history[1:])
    with ModelServer(lambda request: next(replies)) as server:
        given = {"model": "m", "base_url": server.url, "workers": 1, "settings": {"greedy.drafts": 1}}
        evolog.run(task, db=db, budget=5, search="greedy", noise_repeats=3 if noise else None, **given)
    events = command_json("verify", db=db)["events"]

    def verdicts(*arguments):
        changes = command_json("blame", *arguments, "--ablate", db=db)["changes"]
        return {each["candidate"]: each["verdict"] for each in changes}

    assert verdicts(2) == {1: "needed", 2: "needed"}
    if not noise:
        assert verdicts() == {1: "not needed", 2: "not needed", 3: "not needed", 4: "entangled", 5: "needed"}
        with evolog.History(db) as log:
            assert [each.loss for each in log.ablate(candidate=4).changes] == [0, 0, 3, 2]
        assert "needed" in command("blame", 1, "--ablate", db=db).stdout
    assert command_json("verify", db=db)["events"] == events
