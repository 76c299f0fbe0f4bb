"""What the screens that look at one candidate have in common."""

import re
from pathlib import Path

from ....engine.errors import InputError
from ....engine.state.state import Candidate
from ....paths import expanded
from ..widgets.dialogs import ask
from ..widgets.keys import key
from ..widgets.theme import WARN
from .view import View


class CandidateKeys(View):
    BINDINGS = [
        key("b", "best", "best", "Go to the best candidate", group="Candidate"),
        key("p", "parent(0)", "parent", "Go to its parent", group="Candidate"),
        key("o", "parent(1)", "other parent", "Go to a crossover's other parent", group="Candidate"),
        key("c", "child", "child", "Go to its best child", show=False, group="Candidate"),
        key("e", "newest", "newest", "Go to the newest candidate", show=False, group="Candidate"),
        key("m", "mark", "mark", "Mark it, to diff others against it; or remove the mark", group="Candidate"),
        key("w", "save", "save", "Write its program to a file", group="Candidate"),
    ]

    def select(self, candidate: int) -> None:
        self.moment.selected = candidate
        self.refill()

    def base_of(self, candidate: Candidate) -> int | None:
        """What its diff is against."""
        marked = self.moment.marked
        usable = marked is not None and marked != candidate.id and marked < len(self.moment.run.candidates)
        return marked if usable else candidate.parent

    def to_compare(self) -> tuple[str, str]:
        name, candidate = self.moment.name, self.moment.candidate
        return (f"{name}:{self.base_of(candidate) or 0}", f"{name}:{candidate.id}") if candidate else (name, name)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        candidate = self.moment.candidate
        if candidate is None:
            return False
        if action == "parent" and parameters == (1,):
            return len(candidate.parents) > 1 or None
        return bool(candidate.code) if action in ("save", "mark") else True

    @property
    def candidate(self) -> Candidate:
        candidate = self.moment.candidate
        assert candidate is not None
        return candidate

    def action_best(self) -> None:
        if best := self.moment.run.best:
            self.select(best.id)
        else:
            self.frame.flash("Nothing has a score yet.", WARN)

    def action_parent(self, which: int) -> None:
        if parents := self.candidate.parents:
            self.select(parents[which])
        else:
            self.frame.flash(f"#{self.candidate.id} has no parent.", WARN)

    def action_child(self) -> None:
        run = self.moment.run
        if children := run.children.get(self.candidate.id):
            scored = [each for each in children if run.candidates[each].score is not None]
            self.select(max(scored, key=run.rank, default=children[0]))
        else:
            self.frame.flash(f"#{self.candidate.id} has no child.", WARN)

    def action_newest(self) -> None:
        self.select(len(self.moment.run.candidates) - 1)

    def action_mark(self) -> None:
        moment, number = self.moment, self.candidate.id
        moment.marked = None if moment.marked == number else number
        self.frame.flash(
            "Diffs are against parents again." if moment.marked is None else f"Diffs are now against #{number}."
        )
        self.select(number)

    def action_save(self) -> None:
        from ....engine.reports.saving import save_program  # Too slow to import for the first screen.

        run, candidate = self.moment.run, self.candidate

        def save(typed: str) -> None:
            if not typed:
                raise InputError("Name a file.")
            target = expanded(typed)
            if target.exists():
                raise InputError(f"{target} exists already. Name a new file.")
            paths = save_program(run, candidate, target)
            self.frame.flash(f"Saved {', '.join(str(path.absolute()) for path in paths)}")

        stem = re.sub(r"[^\w.-]+", "-", run.name)
        ask(self, f"Save #{candidate.id} as", save, f"{stem}-candidate-{candidate.id}{Path(run.task.program).suffix}")
