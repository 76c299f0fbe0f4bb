"""The Tree screen."""

from collections.abc import Iterator, Sequence
from typing import overload

from textual.app import ComposeResult
from textual.containers import Vertical

from ....engine.state.state import ROOT
from ... import text
from ..data.candidates import DetailsCache
from ..data.filter import CandidateFilter
from ..data.moment import Moment
from ..data.outline import Row, Trunk, outline
from ..data.scores import confirmed, operator_of
from ..widgets import agent, describe, lines
from ..widgets.dialogs import ask
from ..widgets.keys import key
from ..widgets.lines import joined, line
from ..widgets.rows import Cell, Column, Rows
from ..widgets.text_pane import TextPane
from ..widgets.theme import BEST, FAINT, GOOD, OTHER, WARN, WIDE, status_style
from .candidate_keys import CandidateKeys

NEWEST, LEADERS, IMPROVEMENTS = 10, 5, 25
"""How many of each stay unfolded."""
SMALL = 30
"""A run of up to this many candidates is shown whole."""
AT_A_TIME = 100
"""How many candidates one unfolding shows."""
_SIGNS = {"scored": "○", "pending": "◌", "duplicate": "·", "discarded": "·"}
_COLUMNS = (
    Column("candidate", max_width=36),
    Column("operator"),
    Column("status"),
    Column("score", right=True),
    Column("change", right=True),
    Column("model", optional=True, max_width=18),
    Column("plan or cause", flexible=True, optional=True),
)


class TreeView(CandidateKeys):
    """The search tree. A line of descent runs straight down, and other branches step to the right.

    ★ is the best candidate and ● its ancestors; ○ is scored, ◌ pending and ✗ failed; ◆ is the marked one. +7 means
    seven children folded away, and ┊ a folded chain of ancestors. In the change from the parent, ▲ is better,
    ▼ worse, and ≈ within rounding or noise. ✓ marks a noisy score whose gain fresh measurements confirmed.
    """

    title, digit = "Tree", "2"
    BINDINGS = [
        key("l,right", "unfold", "unfold", "Unfold its children, or a chain"),
        key("h,left", "fold", "fold", "Fold its children away, or go to its parent", show=False),
        key("a", "all", "all", "Unfold everything, or fold it up again", show=False),
        key("f", "follow", "follow", "Keep to the newest candidate, or stop doing so"),
        key("slash", "filter", "filter", "List the candidates that match some words"),
        key("s", "rank", "rank", "List the candidates by score, or as a tree again", show=False),
        key("escape", "unfilter", "clear", "Back to the tree"),
    ]
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Main.-wide TreeView { layout: horizontal; }
    TreeView #preview { height: 6; }
    Main.-wide TreeView #preview { width: 36%; height: 1fr; }
    Main.-wide TreeView #about { height: 10; }
    """
    following = ranked = unfolded = False
    filter: CandidateFilter | None = None
    _cursor_for: int | None = None

    def compose(self) -> ComposeResult:
        self.pinned: set[int] = set()
        self.closed: set[int] = set()
        self.trunk, self.details = Trunk(), DetailsCache()
        self.table = Rows("Tree", _COLUMNS, cells=self._cells, moved=self._moved, chosen=self._chosen)
        self.about, self.change = TextPane(id="about"), TextPane(classes="wide-only")
        yield self.table
        yield Vertical(self.about, self.change, id="preview")

    def on_resize(self) -> None:
        self.refill()

    def show(self, moment: Moment) -> None:
        run = moment.run
        if self.following and run.candidates:
            moment.selected = len(run.candidates) - 1
        wanted = moment.candidate.id if moment.candidate else ROOT
        flat = bool(self.filter or self.ranked)
        rows, cursor = self._listed(wanted) if flat else self._outlined(wanted)
        count = f"{len(rows):,} of " * flat + text.counted(len(run.candidates), "candidate")
        search = f"/{self.filter.typed}" if self.filter else ""
        self.table.title = "By score" if self.ranked else "Matches" if flat else "Tree"
        self.table.empty = "No candidate matches. Esc goes back." if flat else "No candidate yet."
        self.table.note = joined([(search, WARN), ("following" * self.following, GOOD), (count, FAINT)])
        self.table.show(rows, cursor)
        self._preview()

    def _listed(self, wanted: int) -> tuple[Sequence[Row], int]:
        run = self.moment.run
        numbers = self.filter.matches(run) if self.filter else run.ranking[::-1]
        if self.filter and self.ranked:
            numbers = [*filter(set(numbers).__contains__, reversed(run.ranking))]
        if numbers and wanted not in numbers:
            self.moment.selected = wanted = numbers[0]
        return _Flat(numbers), numbers.index(wanted) if numbers else 0

    def _outlined(self, wanted: int) -> tuple[Sequence[Row], int]:
        run = self.moment.run
        if self.closed and wanted != ROOT:
            self.closed -= {each.id for each in run.lineage(wanted)[1:]}
        rows = outline(run, self.trunk, self._wanted(wanted), self.closed)
        return rows, self._place(rows, wanted)

    def _wanted(self, selected: int) -> Iterator[int]:
        run = self.moment.run
        everything = self.unfolded or len(run.candidates) <= SMALL
        yield from range(0 if everything else max(0, len(run.candidates) - NEWEST), len(run.candidates))
        yield from (*self.pinned, *run.improvements[-IMPROVEMENTS:], *(each.id for each in run.top(LEADERS)))
        yield from (each for each, work in run.work.items() if work.chosen)
        yield from (each for each in (selected, self.moment.marked) if each is not None and each != ROOT)

    def _place(self, rows: list[Row], wanted: int) -> int:
        """The cursor may rest on a fold, which is no candidate."""
        current: Row | None = self.table.current
        if current and (current.chain or current.candidate == ROOT) and self._cursor_for == wanted:
            for index, row in enumerate(rows):
                if current.candidate in row.chain or current.candidate == row.candidate:
                    return index
        return next((index for index, row in enumerate(rows) if row.candidate == wanted and not row.chain), 0)

    def _cells(self, row: Row) -> Sequence[Cell]:
        run, blanks = self.moment.run, [""] * (len(_COLUMNS) - 1)
        if row.candidate == ROOT:
            return line((f"╭ +{text.counted(row.folded, 'draft')}", FAINT)), *blanks
        if row.chain:
            return line((row.prefix, FAINT), (f"┊ {len(row.chain):,} more", GOOD if row.trunk else FAINT)), *blanks
        each = run.candidates[row.candidate]
        sign = "★" if each is run.best else "●" if row.trunk else _SIGNS.get(each.status, "✗")
        emphasis = BEST if row.trunk or each is run.best else ""
        name = line(
            (row.prefix, FAINT),
            (f"{sign} ", emphasis or status_style(each.status) * (each.score is None)),
            (str(each.id), emphasis),
            (" ◆" * (each.id == self.moment.marked), OTHER),
            (f" +{row.folded:,}" * bool(row.folded), FAINT),
        )
        crossed = "×".join(map(str, each.parents)) if len(each.parents) > 1 else ""  # noqa: RUF001
        return (
            name,
            line(operator_of(each), (f" {crossed}" * bool(crossed), OTHER)),
            lines.status(each.status) if each.score is None else line(each.status, (" ✓" * confirmed(each), GOOD)),
            "" if each.score is None else (describe.score(run, each), emphasis),
            describe.change_from_parent(run, each),
            each.model if len(run.settings.models) > 1 else "",
            describe.brief(run, each),
        )

    def _preview(self) -> None:
        run, candidate = self.moment.run, self.moment.candidate
        if candidate is None or not self.table.rows:
            self.about.title = self.change.title = ""
            self.about.show([])
            self.change.show([])
            return
        found, base = self.details.of(self.moment, candidate), self.base_of(candidate)
        self.about.title = f"Candidate #{candidate.id}"
        self.about.show(describe.summary(run, candidate, found), candidate.id)
        if self.app.size.width >= WIDE:
            if base is not None and (difference := describe.difference(run, base, candidate)):
                self.change.title, body = f"Diff against #{base}", difference
            elif candidate.id in run.flight.agents:
                self.change.title, body = "Agent", agent.steps(run, found)
            elif found.code:
                self.change.title, body = "Code", lines.code(found.code, run.task.language)
            else:
                self.change.title, body = "Result", describe.results(run, found)
            self.change.follow = candidate.id in run.flight.agents
            self.change.show(body, candidate.id)
        self.refresh_bindings()

    def select(self, candidate: int) -> None:
        self.following, self._cursor_for = False, None
        if self.filter and candidate not in self.filter.matches(self.moment.run):
            self.filter = None
        self.ranked &= self.moment.run.candidates[candidate].score is not None
        super().select(candidate)

    def _moved(self, row: Row) -> None:
        if row.candidate != ROOT and not row.chain:
            self.moment.selected = row.candidate
        self._cursor_for = self.candidate.id
        if self.following:
            self.following = False
            self.refill()
        else:
            self._preview()

    def _chosen(self, row: Row) -> None:
        if row.chain or row.candidate == ROOT:
            self.action_unfold()
        else:
            self.frame.inspect(row.candidate)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        flat = bool(self.filter or self.ranked)
        if action in ("unfilter", "fold", "unfold", "all") and flat != (action == "unfilter"):
            return False
        return super().check_action(action, parameters)

    def action_unfold(self) -> None:
        row: Row = self.table.current
        if row.chain:
            self.pinned.update(row.chain[-AT_A_TIME:])
            self.select(row.candidate)
            return
        shown = {each.candidate for each in self.table.rows}
        hidden = [each for each in self.moment.run.children.get(row.candidate, ()) if each not in shown]
        self.pinned.update(hidden[-AT_A_TIME:])
        self.closed.discard(row.candidate)
        self.refill()

    def action_fold(self) -> None:
        """First what was unfolded by hand, then all that is below."""
        row: Row = self.table.current
        children = set(self.moment.run.children.get(row.candidate, ()))
        if row.chain or (row.candidate == ROOT and not self.pinned & children):
            return
        if self.pinned & children:
            self.pinned -= children
        elif len(children) > row.folded:
            self.closed.add(row.candidate)
        else:
            self.action_parent(0)
        self.refill()

    def action_all(self) -> None:
        self.unfolded, self.pinned, self.closed = not self.unfolded, set(), set()
        self.refill()

    def action_follow(self) -> None:
        self.following, self._cursor_for = not self.following, None
        self.filter, self.ranked = None, False
        self.refill()

    def action_rank(self) -> None:
        self.ranked, self.following = not self.ranked, False
        self.refill()

    def action_filter(self) -> None:
        def apply(typed: str) -> None:
            self.filter, self.following = CandidateFilter(typed) if typed else None, False
            self.refill()

        words = (
            "Words of a status, operator, model, plan or feedback. Also !word, a tag as in island=2, and >2.5 or <0."
        )
        ask(self, "Filter", apply, self.filter.typed if self.filter else "", words)

    def action_unfilter(self) -> None:
        self.filter, self.ranked = None, False
        self.refill()


class _Flat(Sequence[Row]):
    """Rows that are made only when they are looked at."""

    def __init__(self, numbers: list[int]) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, place: int) -> Row: ...
    @overload
    def __getitem__(self, place: slice) -> list[Row]: ...
    def __getitem__(self, place: int | slice) -> Row | list[Row]:
        return list(map(Row, self._numbers[place])) if isinstance(place, slice) else Row(self._numbers[place])
