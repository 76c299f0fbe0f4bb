"""The front of several objectives, and paired timings."""

import re
from random import Random
from statistics import median

import pytest

from evolog.engine.tasks.contract import Outcome
from support.landscapes import recital, value_of, world
from support.tui import watching

SIZES = {1: 10, 2: 30, 3: 20, 4: 50, 0.5: 5}


@pytest.fixture
def traded(db):
    def score(trial):
        value = value_of(trial.code)
        return Outcome("scored", value, {"size": SIZES[value], "fun": 7})

    return world(score, recital(2, 3, 4, 0.5)).run(db, budget=4, objectives=["size:min", "fun:max"])


async def test_the_front_is_plotted_as_of_any_event_and_leads_to_its_candidates(db, traded):
    def listed():
        return re.findall(r"^│ [★ ]* (\d) +[\d.]+ +(\d+) +7", tui.text, re.MULTILINE)

    async with watching(db) as tui:
        await tui.press(":", *"front", "enter")
        assert listed() == [("3", "50"), ("2", "20"), ("0", "10"), ("4", "5")] and "★ 3" in tui.text
        each, front = tui.view.plot.series[2:]
        assert (list(front.xs), list(front.ys)) == ([50, 20, 10, 5], [4, 3, 1, 0.5]) and 30 in each.xs
        assert "Score by size, where lower is better" in tui.text
        await tui.press("x")
        assert "Score by fun, where higher" in tui.text
        await tui.press(*"<<<<")
        assert listed() == [("1", "30"), ("0", "10")]
        await tui.press("enter")
        assert "Candidate #1" in tui.text


@pytest.fixture
def timed(db):
    rng, taken = Random(0), []

    def score(trial):
        pairs = [(0.1 + rng.gauss(0, 0.002), 0.1 / value_of(trial.code) + rng.gauss(0, 0.002)) for _ in range(4)]
        taken.extend(pairs * (value_of(trial.code) > 1))
        return Outcome("scored", median(old / new for old, new in pairs), pairs=tuple(pairs))

    return world(score, recital(2), task={"baseline": 1.0, "noisy": True}).run(db, budget=1), taken


async def test_a_timed_candidate_shows_its_speed_up_and_every_pair(db, timed):
    run, pairs = timed
    original, own = (f"{1000 * median(side):.3g}" for side in zip(*pairs, strict=True))
    async with watching(db) as tui:
        assert "Speed-up by" in tui.text and re.search(rf"best [\d.]+x ± {run.best.margin:.2g}", tui.text)
        await tui.press("3", "]", "]", "]")
        assert f"original {original}" in tui.text and f"this {own}" in tui.text
        assert list(tui.view.timings.series[-1].ys) == pytest.approx([1000 * new for _, new in pairs])
        await tui.pilot.resize_terminal(160, 48)
        await tui.press("1")
        assert "Paired timings of #1" in tui.text
