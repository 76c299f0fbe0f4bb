"""Each screen and its keys, on finished runs."""

import asyncio
import json
import re
import shutil
import sqlite3

import pytest

from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.errors import LogError
from evolog.tui import text
from evolog.tui.app.data.saved_queries import user_file
from evolog.tui.app.screens import events
from support.landscapes import recital, value_of, world
from support.runs import column, rows
from support.simulation import Simulation
from support.story import SPELLED_OUT
from support.tui import watching

LARGE = (160, 48)


def best_of(db, run):
    return rows(db, "SELECT best_candidate, best_score FROM runs WHERE run = ?", run)[0]


async def test_overview_shows_scores_spending_failures_and_the_gap(stories):
    best, score = best_of(stories, "plain")
    crashed = column(stories, "SELECT count(*) FROM candidates WHERE run = 'plain' AND status = 'crashed'")[0]
    async with watching(stories) as tui:
        assert f"best {text.score(score)}" in tui.text and "✓ finished" in tui.text
        assert re.search(r"proposed +━+ 24/24", tui.text) and "$0.0960" in tui.text and "22k in, 3,600 out" in tui.text
        assert re.search(rf"crashed +[━─]+ +{crashed} ", tui.text)
        assert re.search(rf"{best} +{text.score(score)} .* {score**0.8:.4g} +\+{score - score**0.8:.2g}", tui.text)
        dots, tests, bests = tui.view.plot.series
        scores = column(
            stories, "SELECT score FROM candidates WHERE run = 'plain' AND score NOTNULL ORDER BY candidate"
        )
        assert sorted(dots.ys) == sorted(scores)
        assert "Score by cost" in tui.text and dots.xs[-1] == pytest.approx(0.096, abs=0.013)
        assert (bests.ys[-1], tests.ys[-1]) == (score, score**0.8)

        assert "25 candidates" in tui.text.split("\n")[0]  # As the Tree and Runs screens count them.

        for axis in ("candidates", "evaluations", "time", "cost"):
            await tui.press("x")
            assert f"Score by {axis}" in tui.text
        await tui.press("y")
        assert "off scale" in tui.text
        await tui.press("y")
        assert "off scale" not in tui.text

        await tui.press("z")
        assert "Outcomes" not in tui.text and "Score by cost" in tui.text and "✓ finished" in tui.text
        await tui.press("escape", "tab", "enter")
        await tui.until(f"Candidate #{best}")
        await tui.press("escape")
        assert "Outcomes" in tui.text


async def test_test_scores_show_though_the_best_has_none(db):
    def score(trial):
        value = value_of(trial.code)
        return Outcome("scored", value, hidden={"test": value - 0.25} if value < 3 else {})

    await asyncio.to_thread(world(score, recital(2, 3)).run, db, budget=2)
    async with watching(db) as tui:
        assert re.search(r"1 +2 +\+1 ▲ +1.75", tui.text)
        assert [each.label for each in tui.view.plot.series] == ["each", "test", "best"]
        assert "Score by candidates" in tui.text  # No cost is known.


async def test_a_falling_score_is_the_better_when_minimising(stories):
    async with watching(stories, "falling") as tui:
        line = list(tui.view.plot.series[-1].ys)
        assert line == sorted(line, reverse=True) and line[-1] == best_of(stories, "falling")[1] < line[0]
        assert "lower is better" in tui.text and re.search(r"-[\d.]+ ▲", tui.text)


async def test_a_rate_limit_shows_on_every_screen_while_it_lasts(stories):
    (delayed,) = column(stories, "SELECT seq FROM events WHERE run = 'plain' AND type = 'call_delayed'")
    async with watching(stories) as tui:
        assert "429" not in tui.text
        await tui.travel(delayed)
        assert re.search(r"#\d+ retrying", tui.text)
        await tui.press("2")
        assert "1 call to be retried" in tui.text and "429 Too many requests" in tui.text
        await tui.press("L")
        assert "429" not in tui.text


async def test_runs_are_listed_sorted_filtered_and_opened(stories):
    def names():
        return re.findall(r"^│ [▸ ] (\w+) +finished", tui.text, re.MULTILINE)

    async with watching(stories, start="runs") as tui:
        assert names() == ["plain", "evolved", "falling", "hostile"]
        assert re.search(r"evolved +finished +[\d.]+ +121 +120 +\$0.4800", tui.text)
        await tui.press("s")
        assert names() == ["evolved", "falling", "hostile", "plain"]
        await tui.press("s", "s", "s", "r")
        assert names() == ["evolved", "plain", "falling", "hostile"]
        await tui.press("/")
        await tui.enter("FALL")
        assert names() == ["falling"]
        await tui.press("enter")
        assert tui.moment.name == "falling" and "lower is better" in tui.text
        await tui.press("0", "escape")
        assert len(names()) == 4


async def test_tree_folds_jumps_filters_and_follows(stories):
    best = best_of(stories, "evolved")[0]
    crossed, first, second = rows(
        stories, "SELECT candidate, parent, second_parent FROM candidates WHERE run = 'evolved' AND second_parent"
    )[-1]

    def shown():
        return [row.candidate for row in tui.view.table.rows]

    async with watching(stories, "evolved", start="tree") as tui:
        run = tui.moment.run
        assert tui.view.table.current.candidate == best and f"★ {best}" in tui.text
        folded = len(shown())
        assert folded < 60

        await tui.press("p")
        parent = run.candidates[best].parent
        assert f"Candidate #{parent}" in tui.text and f"● {parent}" in tui.text
        await tui.press("h")
        assert best not in shown()
        await tui.press("l")
        assert set(run.children[parent]) <= set(shown())
        await tui.press("c")
        assert tui.moment.selected == best
        await tui.press("a")
        assert sorted(shown()) == list(range(121))
        await tui.press("a", "b")
        assert len(shown()) == folded

        await tui.press("/")
        await tui.enter("crossover !crashed >1.5")
        where = "run = 'evolved' AND operator = 'crossover' AND score > 1.5"
        assert shown() == column(stories, f"SELECT candidate FROM candidates WHERE {where} ORDER BY candidate") != []
        await tui.press("s")
        assert shown() == column(stories, f"SELECT candidate FROM candidates WHERE {where} ORDER BY -score, candidate")
        await tui.press("escape")

        tui.view.select(crossed)
        await tui.settle()
        assert f"crossover {first}×{second}" in tui.text  # noqa: RUF001
        await tui.press("o")
        assert tui.view.table.current.candidate == second
        await tui.press("e")
        assert tui.view.table.current.candidate == 120
        await tui.press("f", "(")
        assert "following" in tui.text and tui.view.table.current.candidate == len(tui.moment.run.candidates) - 1 < 120
        await tui.press("k")
        assert "following" not in tui.text
        await tui.press("b", "enter")
        assert tui.view.title == "Candidate"


async def test_candidate_shows_all_that_is_known_and_saves_it(stories, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best = best_of(stories, "plain")[0]
    about = "run = 'plain' AND candidate = ?"
    ((code, parent, reason),) = rows(stories, f"SELECT code, parent, reason FROM candidates WHERE {about}", best)
    ((system, user, reply),) = rows(
        stories, f"SELECT system_prompt, user_prompt, reply FROM model_calls WHERE {about}", best
    )

    def body():
        return "\n".join(each.plain for each in tui.view.body.lines)

    async with watching(stories, start="candidate") as tui:
        assert reason in tui.text and f"improve of #{parent}" in tui.text and code.split("\n")[1] in tui.text
        await tui.press("]")
        assert f"+ {code.split(chr(10))[1]}" in tui.text and f"against #{parent}, its parent" in tui.text
        await tui.press("]")
        assert "test (hidden)" in tui.text and "Fine." in tui.text
        await tui.press("]")
        assert system.strip() in body() and user.strip() in body()
        assert tui.view.body.top == 0
        await tui.press("/")
        await tui.enter(user.strip().split("\n")[-1][:20].upper())
        assert tui.view.body.top > 0 and user.strip().split("\n")[-1][:20] in tui.text
        await tui.press("escape", "]")
        assert reply.strip() in body() and "900 tokens in" in tui.text
        await tui.press("]")
        assert len(re.findall("[\u2801-\u28ff]", tui.text)) > 60

        other = next(each for each in tui.moment.run.top(3) if each.id not in (best, parent))
        await tui.press(":", *str(other.id), "enter", "m", "b", "]", "]")
        assert f"against #{other.id}, marked" in tui.text and f"- x = {other.score:.4f}" in tui.text
        await tui.press("K")
        assert f"Candidate #{best - 1}" in tui.text

        await tui.press("J", "w", "enter")
        saved = tmp_path / f"plain-candidate-{best}.py"
        assert saved.read_text() == code
        await tui.press("p", "w")
        await tui.enter(str(saved))
        assert "exists" in tui.text and saved.read_text() == code


async def test_a_phrase_is_found_over_the_end_of_a_row(stories):
    async with watching(stories, start="candidate") as tui:
        tui.view.body.show([*"\n" * 20, "x" * 70 + " last word"])
        await tui.press("/")
        await tui.enter("LAST word")
        assert "x last " in tui.text and "│ word" in tui.text and "not found" not in tui.text
        await tui.press("/")
        await tui.enter("lost word")
        assert "/lost word: not found" in tui.text


async def test_an_enlarged_pane_that_goes_away_gives_the_screen_back(stories):
    async with watching(stories, size=LARGE, start="candidate") as tui:
        await tui.press("tab", "tab", "z")
        assert tui.frame.maximized is tui.view.picture
        await tui.travel(tui.moment.first)
        await tui.until("The run has no candidate yet.", 20)


async def test_an_event_shows_no_more_of_its_texts_than_a_pane_holds(stories, monkeypatch):
    monkeypatch.setattr(events, "MAX_CHARACTERS", 10)
    async with watching(stories, start="events") as tui:
        await tui.press("/")
        await tui.enter("call_answered")
        assert tui.view.detail.lines[-1].plain.startswith("… and 1 more text.")


async def test_events_are_filtered_and_lead_to_their_moment(stories):
    bests = column(stories, "SELECT seq FROM improvements WHERE run = 'plain' ORDER BY seq")
    async with watching(stories, start="events") as tui:
        assert "run_finished" in tui.text and "following" in tui.text
        await tui.press("g")
        assert "run_started" in tui.text and "task.name" in tui.text
        await tui.press("/")
        await tui.enter("BEST_changed")
        assert list(tui.view.list.rows) == bests
        await tui.press("k", "r")
        assert tui.moment.run.seq == bests[-2] and list(tui.view.list.rows) == bests[:-1]
        await tui.press("escape", "/")
        await tui.enter("#3 !call")
        where = f"run = 'plain' AND candidate = 3 AND type NOT LIKE 'call%' AND seq <= {tui.moment.run.seq}"
        assert list(tui.view.list.rows) == column(stories, f"SELECT seq FROM events WHERE {where} ORDER BY seq")
        await tui.press("enter")
        assert "Candidate #3" in tui.text


async def test_sql_reads_refuses_cancels_and_saves(stories):
    async def ask(sql, wait=True):
        await tui.press("e")
        tui.view.editor.load_text(sql)
        await tui.press("enter", wait=wait)

    async with watching(stories, start="sql") as tui:
        await tui.until("10 rows")
        assert tui.view.results.rows[0][:2] == best_of(stories, "plain")
        assert len(tui.view.saved.rows) == 11
        await tui.press("G", "enter")
        await tui.until("run, candidate, decision")

        await ask("DELETE FROM events")
        await tui.until("read-only")
        await ask("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n", False)
        await tui.press("1", "5", wait=False)
        assert "Running" in tui.text
        await tui.press("escape")
        assert "Cancelled" in tui.text

        await ask("SELECT count(*) AS made FROM candidates WHERE run = :run -- so far")
        await tui.until(lambda: tui.view.results.rows == [(25,)])
        await tui.press("(", "(", "(", "ctrl+r")
        await tui.until(lambda: tui.view.results.rows == [(len(tui.moment.run.candidates),)] != [(25,)])
        await tui.press("enter")
        assert re.search(r"made +\d+", tui.text)
        await tui.press("escape", "ctrl+s")
        await tui.enter("How many")
        assert dict(tui.view.saved.rows)["How many"].startswith("SELECT count(*) AS made")
        assert "-- How many" in user_file().read_text()


async def test_help_palette_and_names_follow_the_screen(stories):
    async with watching(stories, size=LARGE) as tui:
        await tui.press("?")
        assert "Help: Overview" in tui.text and "Plot against" in tui.text and "Unfold" not in tui.text
        await tui.press("escape", "]", "f1")
        assert "Help: Tree" in tui.text and "Unfold its children" in tui.text and "Plot against" not in tui.text
        await tui.press("q", "ctrl+p")
        await tui.enter("back improvement")
        assert tui.moment.run.seq == tui.moment.improvements.seqs[-1]
        await tui.press(":")
        await tui.enter("EV")
        assert tui.view.title == "Events"
        await tui.pilot.click(offset=(3, 1))
        await tui.settle()
        assert tui.view.title == "Runs"


async def test_a_burst_of_keys_goes_where_it_would_if_typed_slowly(stories):
    async with watching(stories) as tui:
        await tui.press(":", *"tree", "enter", "/", *"crashed", "enter", "3")
        assert tui.view.title == "Candidate" and tui.moment.candidate.status == "crashed"


async def test_text_stays_text_on_every_screen(stories):
    crashed = column(stories, "SELECT candidate FROM candidates WHERE run = 'hostile' AND status = 'crashed'")[0]
    async with watching(stories, "hostile", size=(220, 40)) as tui:
        for keys in ("1", "2", "3", "]", "]", "]", "]", f":{crashed}\n", "4g", "0", "5"):
            await tui.press(*("enter" if key == "\n" else key for key in keys))
            await tui.until(lambda: "Running" not in tui.text)
            below_header = tui.text.split("\n", 1)[1]
            assert "x[i] [/b]" in below_header or (keys == "]" and "Prompt" in tui.text), keys
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", tui.text)
            assert SPELLED_OUT in tui.text


@pytest.mark.parametrize("size", [(80, 24), LARGE])
async def test_imported_runs_have_every_screen_and_no_steering(tmp_path, db, size):
    lines = [
        {"run": run, "id": i, "parent": i - 1 if i else None, "score": None if i == 2 or run == "barren" else i / 2}
        for run in ("barren", "theirs")
        for i in range(4)
    ]
    (history := tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, lines)))
    import_runs(history, db)
    async with watching(db, size=size) as tui:
        assert "best 1.5" in tui.text and "Imported" in tui.text
        await tui.press("F", "B", "2")
        assert "★ 3" in tui.text and re.search("● 2 +improve +invalid", tui.text) and "fork" not in tui.text
        await tui.press("3", "w")
        assert "Full evaluation" in tui.text and "Code" not in tui.text and tui.app.screen is tui.frame
        await tui.press("0")
        await tui.until(lambda: "barren" in tui.text)
        await tui.press("j", "enter")
        await tui.until(lambda: "Nothing has a score" in tui.text and tui.frame.moment.run.name == "barren")


async def test_odd_scores_and_pictures_are_drawn_in_any_window(db):
    scores = iter([-1.7e308, 0.0, 5e-324, 1.7e308, 1.7e308])
    pictures = iter(
        ["[1]", '{"box": [0, 0, 0, 0]}', '{"circles": [[1e308, 0, -1e308]]}', *['{"lines": [[0, 0, 9, 9]]}'] * 2]
    )
    odd = Simulation(
        lambda trial: Outcome("scored", next(scores), picture=next(pictures)), lambda *_: f"```\nx = {next(count)}\n```"
    )
    count = iter(range(2, 9))
    await asyncio.to_thread(odd.run, db, budget=3, noise_repeats=0)
    async with watching(db, size=LARGE) as tui:
        assert "1.7e+308" in tui.text
        await tui.press("{", "{", "{", "L", "3", "K", "K")
        assert "empty box" in tui.text
        await tui.press("K")
        assert "cannot be drawn" in tui.text
        await tui.pilot.resize_terminal(30, 8)
        await tui.press("1", "2")
        assert "80x24" in tui.text


async def test_a_read_only_copy_is_watched_and_left_as_it_was(stories, tmp_path):
    copy = shutil.copy(stories, tmp_path / "copy.db")
    before = copy.read_bytes()
    copy.chmod(0o444)
    async with watching(copy, read_only=True) as tui:
        await tui.press("F", "B", "2", "<")
        assert tui.app.screen is tui.frame and "★" in tui.text
    assert copy.read_bytes() == before


async def test_a_damaged_log_ends_in_a_message(stories, tmp_path):
    copy = shutil.copy(stories, tmp_path / "copy.db")
    async with watching(copy) as tui:
        with sqlite3.connect(copy) as connection:
            connection.executescript("DROP TRIGGER texts_no_delete; DELETE FROM texts")
        connection.close()
        await tui.press("2")
        assert isinstance(tui.app.log_error, LogError) and "evolog verify" in str(tui.app.log_error)
