import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.histories import anything, assert_refused_or_round_trips, command, command_json, few
from support.runs import assert_sound, column, rows

TREE = "SELECT json_extract(tags, '$.source_id'), parent, operator, status, score FROM candidates ORDER BY candidate"


def program(name, time, parent=None, score=1.0, **more):
    metadata = {"changes": f"made {name}", "island": 1} if parent else {"island": 0}
    made = {"id": name, "code": f"# {name}", "parent_id": parent, "generation": int(bool(parent)), "timestamp": time}
    return made | {"language": "rust", "metrics": {"combined_score": score}, "metadata": metadata} | more


def copy_of(original, name, time, **metadata):
    return original | {"id": name, "parent_id": original["id"], "timestamp": time, "metadata": metadata}


def checkpoint(output, number, *programs):
    folder = output / "checkpoints" / f"checkpoint_{number}" / "programs"
    folder.mkdir(parents=True, exist_ok=True)
    for each in programs:
        (folder / f"{each['id']}.json").write_text(json.dumps(each), encoding="utf-8-sig")
    return folder


@pytest.fixture
def output(tmp_path):
    return tmp_path / "ma tâche [1]" / "openevolve_output"


def test_all_checkpoints_together_give_the_tree(output, db):
    prompts = {"diff_user": {"system": "S", "user": "U", "responses": ["R"]}}
    first, child = program("first", 100), program("child", 110, "first", 2, prompts=prompts, iteration_found=1)
    migrant = copy_of(child, "migrant", 120, changes="made child", migrant=True)
    checkpoint(output, 5, first, child)
    checkpoint(output, 10, child, migrant, program("heir", 130, "migrant", 3), program("orphan", 140, "gone", 0))
    (output / "best").mkdir()
    (output / "best" / "best_program.rs").write_text("// late")
    late = {"id": "late", "parent_id": "heir", "timestamp": 160, "iteration": 11, "metrics": {"combined_score": 4}}
    (output / "best" / "best_program_info.json").write_text(json.dumps(late))

    assert "Of 11 iterations, 7 left no program" in command("import", output, db=db).stdout
    assert rows(db, TREE) == [
        ("first", None, "initial", "scored", 1),
        ("child", 0, "improve", "scored", 2),
        ("heir", 1, "improve", "scored", 3),
        ("orphan", None, "improve", "scored", 0),
        ("late", 2, "improve", "scored", 4),
    ]
    found = command_json("show", "ma tâche [1]-openevolve", 1, db=db)
    assert (found["plan"], found["tags"]["island"]) == ("made child", 1)
    assert rows(db, "SELECT candidate, prompt, reply, cost FROM model_calls") == [(1, "S\n\nU", "R", None)]
    assert command_json("show", db=db)["seconds"] == 60
    command("best", "-o", f"{db.parent}/out/", db=db)
    assert (db.parent / "out" / "program.rs").read_text() == "// late"
    assert_sound(db)

    moved = shutil.copytree(output, db.parent / "moved")
    for path in (output.parent, moved):
        assert not command_json("import", path, db=db)["runs"][0]["added"]


def test_an_evicted_program_comes_back_from_its_copy(output, db):
    first = program("first", 100)
    checkpoint(output, 10, program("child", 110, "first", 2), copy_of(first, "seed", 120, island=2))
    command("import", output, db=db)
    assert rows(db, TREE) == [("first", None, "initial", "scored", 1), ("child", 0, "improve", "scored", 2)]


def test_clocks_and_cycles_cannot_put_a_child_first(output, db):
    loop = program("p", 200, "q"), program("q", 210, "p")
    checkpoint(output, 1, program("first", 100), program("child", 130, "first"), program("early", 120, "child"), *loop)
    command("import", output, db=db)
    assert [row[:2] for row in rows(db, TREE)] == [("first", None), ("child", 0), ("early", 1), ("q", None), ("p", 3)]


def test_failures_that_were_scored_0_outrank_nothing(output, db):
    outcomes = [
        ("timeout", {"error": 0.0, "timeout": True}),
        ("invalid", {"error": 0.0}),
        ("invalid", {"combined_score": 0.0, "validity": 0.0}),
        ("invalid", {"combined_score": 0.0, "error": "Circles overlap"}),
        ("crashed", {"combined_score": 0.0, "error": "Traceback (most recent call last):\nKeyError"}),
        ("invalid", {"combined_score": 0.9, "stage2_passed": 0.0}),
        ("invalid", {"combined_score": float("nan")}),
        ("invalid", {"speed": 5}),
        ("scored", {"combined_score": -1, "error": 0.25}),
    ]
    children = [program(f"c{n}", 101 + n, "first", metrics=metrics) for n, (_, metrics) in enumerate(outcomes)]
    checkpoint(output, 1, program("first", 100, score=-2), *children)
    assert command_json("import", output, db=db)["runs"][0]["best_score"] == -1
    assert [row[3] for row in rows(db, TREE)[1:]] == [status for status, _ in outcomes]
    assert "Circles overlap" in column(db, "SELECT feedback FROM candidates WHERE candidate = 4")[0]


def test_without_a_combined_score_the_metrics_are_averaged(output, db):
    checkpoint(output, 1, program("first", 100, metrics={"a": 1, "b": 2, "ok": True, "note": "x"}))
    assert command_json("import", output, db=db)["runs"][0]["best_score"] == 1.5


def test_two_starts_in_one_folder_are_two_runs(output, db):
    checkpoint(output, 1, program("a", 100), program("a1", 110, "a", 2), program("b", 500), program("b1", 510, "b", 3))
    found = command_json("import", output, db=db)["runs"]
    assert [(each["candidates"], each["best_score"]) for each in found] == [(2, 2), (2, 3)]


def test_a_damaged_program_is_named_unless_another_checkpoint_has_it(output, db):
    (checkpoint(output, 1, program("a", 100)) / "b.json").write_text('{"id": "b", "co')
    assert "b.json: it is not JSON" in command("import", output, db=db, expect=2).stderr
    assert not db.exists()
    checkpoint(output, 2, program("b", 110, "a"))
    assert command_json("import", output, db=db)["runs"][0]["candidates"] == 2


def test_skydiscover(tmp_path, db):
    def sky(name, *rest, **more):
        made = program(name, *rest, **more)
        return {"solution": made.pop("code")} | made

    first = sky("first", 100, metadata={})
    seed = first | {"id": "seed", "timestamp": 101, "metadata": {"seeded_to_island": 1}}
    merged = sky("merged", 120, "child", 3, other_context_ids=["seed"], metadata={"changes": "", "merge_score_b": 1})
    output = tmp_path / "outputs" / "adaevolve" / "packing_0131_0915"
    checkpoint(output, 5, first, seed, sky("child", 110, "seed", 2), merged)
    assert str(output) in command("import", tmp_path / "outputs", db=db, expect=2).stderr
    assert command_json("import", output, db=db)["format"] == "skydiscover"
    assert rows(db, "SELECT task, search FROM runs") == [("packing", "skydiscover/adaevolve")]
    assert rows(db, "SELECT parent, second_parent, code FROM candidates") == [
        (None, None, "# first"),
        (0, None, "# child"),
        (1, 0, "# merged"),
    ]


def shinka_database(path):
    """Open, with all its rows still in the WAL."""
    path.parent.mkdir()
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE programs (id, code, parent_id, timestamp, combined_score, correct, metadata, island_idx,
            top_k_inspiration_ids DEFAULT '["first", "child"]', public_metrics DEFAULT '{"size": 4}',
            private_metrics DEFAULT '{"held": 7}');
        CREATE TABLE attempt_log (id, generation, details, created_at);
    """)
    result = {"msg": "x = 1\n# Crossover Inspiration Programs\nx = 2", "content": "R", "input_tokens": 9}
    crossed = {"patch_type": "cross", "model_name": "m", "api_costs": 0.5, "embed_cost": 0.25, "llm_result": result}
    for *row, metadata in [
        ("first", "x = 1", None, 100, -3, 1, {"patch_type": "init"}),
        ("copy", "x = 1", None, 100, -3, 1, {"_is_island_copy": True}),
        ("child", "x = 2", "copy", 110, -2, 1, {}),
        ("wrong", "x = 3", "child", 120, 0, 0, {"stderr_log": "Traceback (most recent call last):\nKeyError"}),
        ("crossed", "x = 4", "first", 130, -1, 1, crossed),
    ]:
        columns = "id, code, parent_id, timestamp, combined_score, correct, metadata, island_idx"
        connection.execute(f"INSERT INTO programs ({columns}) VALUES (?,?,?,?,?,?,?,1)", (*row, json.dumps(metadata)))
    failed = {"node_kind": "failed_proposal", "parent_id": "child", "api_costs": 1, "failure_reason": "No code"}
    connection.execute("INSERT INTO attempt_log VALUES (1, 4, ?, 140)", (json.dumps(failed),))
    return connection


@pytest.mark.parametrize("is_live", [False, True])
def test_shinkaevolve(is_live, tmp_path, db):
    folder = tmp_path / "résultats #1"
    with closing(shinka_database(folder / "programs.sqlite")) as connection:
        if not is_live:
            connection.close()
        before = {path: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}
        command("import", folder, db=db)
        assert not command_json("import", folder / "programs.sqlite", db=db)["runs"][0]["added"]
        assert {path: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")} == before
    assert rows(db, TREE) == [
        ("first", None, "initial", "scored", -3),
        ("child", 0, "improve", "scored", -2),
        ("wrong", 1, "improve", "crashed", None),
        ("crossed", 0, "crossover", "scored", -1),
        ("attempt-1", 1, "improve", "unparsable", None),
    ]
    found = command_json("show", "résultats #1", 3, db=db)
    assert (found["parents"], found["model"], found["calls"][0]["input_tokens"]) == ([0, 1], "m", 9)
    assert [found["evaluations"][0][key] for key in ("metrics", "hidden")] == [{"size": 4}, {"private.held": 7}]
    assert command_json("show", db=db)["cost"] == 1.75


def test_what_is_no_run_is_refused(tmp_path, db):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE programs (title)")
    (tmp_path / "cut.db").write_bytes((tmp_path / "shop.db").read_bytes()[:200])
    causes = {
        "shop.db": "neither evolog nor",
        "cut.db": "cannot be read",
        "no": "no file or folder",
        ".": "has neither",
    }
    for name, cause in causes.items():
        assert cause in command("import", tmp_path / name, db=db, expect=2).stderr
    assert not db.exists()


KEYS = """id code solution parent_id generation timestamp language metrics metadata prompts responses user artifacts
artifacts_json iteration_found other_context_ids combined_score error validity timeout eval_time changes migrant island
merge_score_b llm_result msg new_msg_history content patch_type model_name api_costs node_kind stderr_log
_is_island_copy""".split()  # noqa: SIM905
VALUES = anything(KEYS, words=("first", "child", "cross", "failed_proposal", "# Crossover Inspiration x = 2"))


@few
@given(changes=st.lists(st.dictionaries(st.sampled_from(KEYS[:17]), VALUES, max_size=3), min_size=3, max_size=3))
def test_any_value_in_a_checkpoint_is_imported_soundly_or_refused(changes, tmp_path_factory):
    child = program("child", 110, "first")
    programs = program("first", 100), child, copy_of(child, "copy", 120, migrant=True)
    folder = checkpoint(output := tmp_path_factory.mktemp("fuzz") / "out", 1)
    for each, changed in zip(programs, changes, strict=True):
        (folder / f"{each['id']}.json").write_text(json.dumps(each | changed))
    assert_refused_or_round_trips(output)


COLUMNS = ("id", "code", "parent_id", "timestamp", "combined_score", "correct", "metadata", "top_k_inspiration_ids")
CELLS = VALUES.map(json.dumps) | st.none() | st.floats() | st.binary(max_size=2) | st.sampled_from(["", "child", 1])


@few
@given(changes=st.lists(st.tuples(st.sampled_from(COLUMNS), CELLS, st.integers(1, 5)), max_size=4))
def test_any_value_in_a_database_is_imported_soundly_or_refused(changes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "results"
    with closing(shinka_database(folder / "programs.sqlite")) as connection:
        for name, value, row in changes:
            connection.execute(f"UPDATE programs SET {name} = ? WHERE rowid = ?", (value, row))
    assert_refused_or_round_trips(folder)
