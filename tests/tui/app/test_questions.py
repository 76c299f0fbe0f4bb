"""Grep, blame, diff and costs, and the candidates that their results lead to."""

import re

from evolog.tui import text
from support.runs import column, rows
from support.story import SPELLED_OUT
from support.tui import watching


def best_of(db, run):
    return rows(db, "SELECT candidate, code, plan FROM candidates JOIN runs USING (run) WHERE run = ?"
                    " AND candidate = best_candidate", run)[0]  # fmt: skip


async def test_grep_leads_to_the_match_in_another_run_and_back(stories):
    best, code, _ = best_of(stories, "falling")
    wanted = code.split("\n")[1]
    async with watching(stories) as tui:
        await tui.press("ctrl+f")
        await tui.enter(wanted)
        assert re.search(rf"falling +{best} +program +{wanted}", tui.text)
        places = [(each.first.run, each.first.where) for each in tui.view.table.rows]
        await tui.press(*"j" * places.index(("falling", "reply")), "enter")
        assert (tui.moment.name, tui.moment.selected) == ("falling", best)
        assert f"/{wanted}: 1 found" in tui.text and "── Reply ──" in tui.text
        await tui.press("escape", "escape", "/")
        await tui.enter("X[i]")
        assert "No program, plan, reply or feedback" in tui.text
        await tui.press("/")
        await tui.enter("x[i] [/b]")
        assert SPELLED_OUT in tui.text and "\x1b" not in tui.text


async def test_blame_names_the_author_of_each_line_as_of_any_event(stories):
    best, code, plan = best_of(stories, "plain")
    async with watching(stories) as tui:
        await tui.press("A", "j")
        assert f"Blame of #{best}" in tui.text and plan.strip() in tui.text
        assert re.search(rf"★ {best} .* ▲ +2 +{code.splitlines()[1]}", tui.text)
        assert re.search("0 +1 +# EVOLVE-BLOCK-START", tui.text)
        await tui.press("k", "enter")
        assert "Candidate #0" in tui.text
        await tui.press("escape")
        assert f"Blame of #{best}" in tui.text
        await tui.press("{", "{")
        assert tui.moment.run.best.id != best and tui.view.table.rows[1].candidate == tui.moment.run.best.id
        await tui.travel(tui.moment.first)
        assert "There is no program yet" in tui.text


async def test_two_runs_or_two_candidates_are_compared(stories):
    best, code, _ = best_of(stories, "evolved")
    async with watching(stories, start="runs", size=(120, 36)) as tui:
        await tui.press("j", "D", "enter")
        assert "evolved against plain" in tui.text and re.search("budget +120 against 24", tui.text)
        assert re.search(r"\$0.0960 +[\d.]+ against [\d.]+", tui.text) and "At event" in tui.text
        await tui.press("D")
        await tui.enter("evolvd")
        assert "Did you mean 'evolved'?" in tui.text
        await tui.press("D")
        await tui.enter(f"evolved:{best}")
        assert f"-{code.splitlines()[1]}" in tui.text
        await tui.press("tab", "enter")
        assert tui.moment.name == "evolved" and f"Candidate #{best}" in tui.text


async def test_costs_follow_the_timeline_and_lead_to_each_best(stories):
    bests = column(stories, "SELECT candidate FROM improvements WHERE run = 'plain' ORDER BY seq")
    async with watching(stories) as tui:
        await tui.press("$")
        assert "$0.0960 in 24 calls" in tui.text and re.search(r"scripted +\$0.0960 +100% +24", tui.text)
        await tui.press(*"(((((")
        usage = tui.moment.run.usage
        assert 0 < usage.calls < 24 and f"{text.dollars(usage.cost)} in {usage.calls} calls" in tui.text
        await tui.press("L", "tab", "home", "j", "enter")
        assert f"Candidate #{bests[-2]}" in tui.text
