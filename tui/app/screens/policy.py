"""The Policy screen."""

from functools import lru_cache, partial
from pathlib import PurePath

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from ....engine.loop.fold import Fold
from ....eventlog.events import PolicyChanged
from ... import text
from ...policy import panels
from ..data.index import EventIndex
from ..data.moment import Moment
from ..data.policies import replaced_text
from ..data.queries import on_copy
from ..data.yields import Yield, yields
from ..widgets import lines
from ..widgets.dialogs import Page
from ..widgets.lines import Line
from ..widgets.rows import Cell, Column, Rows
from ..widgets.table import Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, OTHER
from .loader import Loader
from .view import View

_YIELDS = (
    Column("", flexible=True),
    Column("share", right=True),
    Column("gains", right=True),
    Column("bests", right=True),
    Column("scored", right=True, optional=True),
    Column("made", right=True, optional=True),
    Column("cost", right=True, optional=True),
)
_CHANGES = (
    Column("event", right=True),
    Column("change"),
    Column("reason", flexible=True),
    Column("policy", optional=True),
)


class MethodPane(TextPane):
    """Its panels are laid out for its width, and only when the run or that width has changed."""

    fold: Fold | None = None
    _laid_out: object = None

    def draw(self, width: int, height: int) -> list[Text]:
        if self.fold and self._laid_out != (wanted := (self.fold.run.seq, width)):
            console = self.app.console
            rendered = console.render_lines(panels(self.fold, width), console.options.update(width=width), pad=False)
            self.lines = [Text.assemble(*((each.text, each.style or "") for each in row)) for row in rendered]
            self._laid_out, self._wrapped_to = wanted, 0
        return super().draw(width, height)


class Policy(View):
    """What the search method holds, what each model and operator has yielded, and every change of policy.

    Of a model's or an operator's candidates, gains are the share that really beat a parent with a score, and
    bests are those that became the best. Enter shows a change in full.
    """

    title, digit = "Policy", "6"
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Policy #side { layout: horizontal; height: 7; }
    Policy #yields { width: 38; }
    Main.-tall Policy #side { height: 12; }
    Main.-wide Policy { layout: horizontal; }
    Main.-wide Policy MethodPane { width: 55%; min-width: 80; }
    Main.-wide Policy #side { layout: vertical; height: 1fr; }
    Main.-wide Policy #yields { width: 1fr; max-height: 11; }
    """

    def compose(self) -> ComposeResult:
        self._yields, self._made = Loader[list[Yield]](self), 0
        self._changes, self._loader = EventIndex.of_type(self.moment.name, PolicyChanged), Loader[EventIndex](self)
        self._description = lru_cache(16)(self._describe)
        self.method = MethodPane()
        self.yields = Rows("Models and operators", _YIELDS, cells=self._yield_cells, empty="None yet.", id="yields")
        self.changes = Table(
            "Changes of policy",
            _CHANGES,
            cells=self._change_cells,
            moved=self._show_change,
            chosen=lambda seq: self.app.push_screen(Page(f"Event {seq}", self._description(seq))),
            follow=True,
            empty="None yet.",
        )
        self.detail = TextPane("The change", classes="wide-only tall-only")
        yield self.method
        yield Container(self.yields, self.changes, self.detail, id="side")

    def show(self, moment: Moment) -> None:
        run = moment.run
        self.method.title = "Imported" if run.task.format == "imported" else PurePath(run.settings.search).name
        self.method.fold = moment.fold
        self.method.redraw()
        rows = self._yields.get(partial(on_copy, run, yields), moment.target, run.seq) or []
        self.yields.note = self._yields.note
        self._made = sum(row.made for row in rows if row.kind == "model")
        self.yields.show(rows)
        self._loader.get(partial(self._changes.fetch, moment.log, moment.last), version=moment.last)
        self.changes.note = self._loader.note
        self.changes.show(self._changes.up_to(run.seq))
        self._show_change(self.changes.current)

    def _yield_cells(self, row: Yield) -> list[Cell]:
        return [
            lines.line((row.name, ACCENT if row.kind == "model" else OTHER)),
            _percent(row.made, self._made),
            _percent(row.gains, row.challenges),
            f"{row.bests:,}",
            _percent(row.scored, row.judged),
            f"{row.made:,}",
            text.dollars(row.cost) if row.cost else "",
        ]

    def _change_cells(self, seq: int) -> list[Cell]:
        change = self.moment.event(seq, PolicyChanged)
        return [seq, change.change, change.reason, change.policy]

    def _show_change(self, seq: int | None) -> None:
        self.detail.set_class(seq is None, "hidden")
        self.detail.show([] if seq is None else self._description(seq), seq)

    def _describe(self, seq: int) -> list[Line]:
        """A text that replaces an earlier one is shown as a diff first."""
        change, log = self.moment.event(seq, PolicyChanged), self.moment.log
        details = [(name, _details(value)) for name, value in change.detail.items()]
        shown = lines.fields(
            [("policy", change.policy), ("change", change.change), ("reason", change.reason), *details]
        )
        if change.text is None:
            return shown
        new = log.texts[change.text]
        earlier = replaced_text(self.moment, seq, change)
        if difference := earlier and lines.diff(earlier, new):
            shown += ["", lines.heading("Against the one before"), *difference]
        return [*shown, "", lines.heading("In full"), *lines.plain(new)]


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def _details(value: object) -> str:
    """A list of records gets a line for each."""
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return "\n".join(map(_details, value))
    if isinstance(value, dict):
        return ", ".join(f"{name} {_details(each)}" for name, each in value.items())
    return text.one_line(f"{value:.6g}" if isinstance(value, float) else str(value))
