"""The changes that `mutate` and the tuner have left in a program, each as the change that would undo it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, groupby

from ...generators.mutate.sites import Change
from ...programs.regions import split_lines
from ...prompts.diffs import Matcher
from ...registry import reads_prompts
from ...state.state import Candidate, State

_TOKEN = re.compile(r"[\d.]+[eE][-+]\d+|[\w.]+|\s+|.")


def undo_steps(run: State, winner: Candidate) -> list[Change]:
    """From the last line to the first, so that none moves a later one: a whole line, and then each part of it."""
    lines = split_lines(run.texts[winner.code])
    originals = lines
    for changed in _changed_lines(run, winner):
        originals = [changed.get(line, line) for line in originals]
    steps: list[Change] = []
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    for start, line, original in reversed(list(zip(starts, lines, originals, strict=False))):
        if line != original:
            parts = list(_differences(start, line, original))
            steps += parts if len(parts) == 1 else [Change(start, start + len(line), original), *reversed(parts)]
    return steps


def _changed_lines(run: State, winner: Candidate) -> Iterator[dict[str, str]]:
    """For each stretch of ancestors that no model wrote, latest first: its new lines, and what each replaced."""
    ancestors = (each for each in run.lineage(winner.id) if each.parent is not None)
    for prompted, stretch in groupby(ancestors, lambda each: reads_prompts(each.model)):
        if prompted:
            continue
        members = list(stretch)
        old, new = (split_lines(run.texts[each.code]) for each in (run.candidates[members[-1].parents[0]], members[0]))
        counts = Counter(new)
        yield {
            now: before
            for kind, old_from, old_to, new_from, new_to in Matcher(old, new).get_opcodes()
            if kind == "replace" and old_to - old_from == new_to - new_from
            for before, now in zip(old[old_from:old_to], new[new_from:new_to], strict=True)
            if counts[now] == 1
        }


def _differences(start: int, line: str, original: str) -> Iterator[Change]:
    now, before = _TOKEN.findall(line), _TOKEN.findall(original)
    offsets = list(accumulate(map(len, now), initial=start))
    for kind, now_from, now_to, before_from, before_to in Matcher(now, before).get_opcodes():
        if kind != "equal":
            yield Change(offsets[now_from], offsets[now_to], "".join(before[before_from:before_to]))
