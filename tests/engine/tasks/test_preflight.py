"""What stops a run, or draws a warning, before anything is spent; and what a resumed run makes of an edited task."""

import msgspec
import pytest

from evolog.engine.errors import InputError
from evolog.engine.runs import launch
from evolog.engine.runs.dry_run import dry_run
from evolog.engine.runs.task_changes import task_update
from evolog.eventlog.texts import text_id
from support.runs import assert_sound, program
from support.simulation import finish
from support.tasks import load, write

HONEST = "return {'combined_score': runpy.run_path(path)['solve']()}"


def task(folder, body, **files):
    evaluator = f"import runpy, subprocess\ndef evaluate(path):\n    {body}\n"
    return str(write(folder / "task", {"evaluator.py": evaluator, "initial_program.py": program(1.5), **files}))


def run(source, db, **given):
    return finish(launch.start(source, {"budget": 1, "workers": 1, "seed": 1, **given}, db=db))


async def check(source, **given):
    return await dry_run(source, None, None, given, print)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (HONEST.replace("(path)", "('initial_program.py')"), "never opens the candidate's file"),
        ("return {'combined_score': float(not subprocess.call('f77x ' + path + ' 2>&-', shell=True))}", "never opens"),
        ("return {'combined_score': 0, 'log': subprocess.getoutput('f77x ' + open(path).name)}", "f77x: not found"),
        ("return {'combined_score': open(path).read()[0]}", "must be a number"),
    ],
    ids=["original", "silent tool", "missing tool", "text"],
)
def test_a_task_that_cannot_tell_candidates_apart_stops_the_run(tmp_path, db, body, said):
    state = run(task(tmp_path, body), db)
    assert (state.status, len(state.candidates)) == ("failed", 1) and said in state.ending.reason


def test_a_broken_program_that_scores_as_well_draws_a_warning_and_is_not_recorded(tmp_path, db):
    state = run(task(tmp_path, "return {'combined_score': len(open(path).read()) * 0}"), db)
    assert state.status == "finished" and "broken program scores 0" in state.warnings["broken"]
    assert b"broken on purpose" not in db.read_bytes()
    assert_sound(db)


async def test_check_only_warns(tmp_path):
    found = await check(task(tmp_path, "return {'combined_score': 1}"))
    assert (found.score, found.fault) == (1, "") and "never opens" in found.warnings[0]
    assert (await check(task(tmp_path, HONEST))).warnings == []


async def test_an_evaluator_may_move_the_candidate_before_reading_it(tmp_path):
    body = "import os; os.rename(path, 'moved'); return {'combined_score': 'solve' in open('moved').read()}"
    found = await check(task(tmp_path, body))
    assert (found.score, found.warnings) == (1, [])


async def test_a_mean_of_metrics_is_announced_and_can_be_replaced(tmp_path):
    source = task(tmp_path, "return {'accuracy': runpy.run_path(path)['solve'](), 'seconds': 9.5}")
    assert "mean of accuracy, seconds" in (await check(source)).warnings[0]
    chosen = await check(source, **{"task.metric": "accuracy"})
    assert (chosen.score, chosen.warnings) == (1.5, [])


async def test_a_gpu_that_the_task_would_use_is_pointed_out(tmp_path, monkeypatch):
    source = task(tmp_path, f"device = 'cuda'; {HONEST}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (await check(source)).warnings == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # No device is opened.
    assert "--gpu" in (await check(source)).warnings[0]
    assert (await check(source, **{"task.gpu": True})).warnings == []


async def test_a_file_that_the_sandbox_hides_is_named(tmp_path):
    weights = write(tmp_path, {"weights.txt": "3"}) / "weights.txt"
    found = await check(task(tmp_path, f"import os; os.path.exists('{weights}'); {HONEST}"))
    assert str(weights) in found.warnings[0]


def resume(db, policy="refuse", **given):
    return finish(launch.resume(None, {"budget": 2, **given}, db=db, changed_task=policy))


def test_an_edit_to_any_file_that_the_evaluator_can_read_is_noticed(tmp_path, db):
    source = task(tmp_path, HONEST, **{"rules.weights": "1"})
    common = write(tmp_path / "common", {"marks.py": "A = 1"})
    run(source, db, allow_read=[str(common)])
    for path in (tmp_path / "task/rules.weights", common / "marks.py"):
        before = path.read_text()
        path.write_text("2")
        with pytest.raises(InputError, match=r"changed.*(rules\.weights|common)"):
            resume(db)
        path.write_text(before)


def test_new_files_and_limits_leave_the_scores_standing(tmp_path, db):
    first = run(task(tmp_path, HONEST), db)
    write(tmp_path / "task", {"exported.py": "x = 1", "README.md": "Notes."})
    second = resume(db, **{"task.seconds": 77})
    assert (second.task.fingerprint, second.task.files) == (first.task.fingerprint, first.task.files)
    assert second.task.spec["settings"]["limits"]["seconds"] == 77


def test_a_changed_file_that_the_log_does_not_keep_can_be_declared_harmless(tmp_path, db):
    run(task(tmp_path, HONEST, **{".notes": "1"}), db)
    write(tmp_path / "task", {".notes": "2"})
    with pytest.raises(InputError, match=r"\.notes.*evologignore"):
        resume(db)
    write(tmp_path / "task", {".evologignore": ".notes"})
    assert resume(db).status == "finished"


def test_a_task_as_format_1_recorded_it_is_still_the_same_task(tmp_path, db):
    source = task(tmp_path, HONEST, **{"a.csv": b"1\r\n", "config.yaml": "other: 1", "run.log": "1"})
    now = load(source).task
    files = {name: key for name, key in now.files.items() if name != "run.log"} | {"a.csv": text_id("1\n")}
    settings = {key: now.spec["settings"][key] for key in ("evaluator", "limits")}
    spec = {"settings": settings, "origin": now.spec["origin"]}
    state = run(source, db)
    state.task = msgspec.structs.replace(now, fingerprint="old", files=files, spec=spec)
    assert task_update(state, {}, "refuse", ()) is None
    write(tmp_path / "task", {"a.csv": "2\n"})
    with pytest.raises(InputError, match=r"a\.csv"):
        task_update(state, {}, "refuse", ())
