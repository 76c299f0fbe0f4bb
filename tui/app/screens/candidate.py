"""The Candidate screen."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from ....engine.state.state import Candidate
from ..data.candidates import Details, DetailsCache
from ..data.moment import Moment
from ..widgets import agent, describe, lines
from ..widgets.keys import key
from ..widgets.lines import Line, joined
from ..widgets.panes import Pane
from ..widgets.picture import PicturePane
from ..widgets.text_pane import TextPane
from ..widgets.theme import CURSOR, STRONG
from ..widgets.timings import TimingPlot
from .candidate_keys import CandidateKeys


class _Body(TextPane):
    figure: Pane | None = None
    """A pane whose drawing is shown in place of the text."""

    def draw(self, width: int, height: int) -> list[Text]:
        rows = super().draw(width, height)
        return list(self.figure.draw(width, height)) if self.figure else rows

    def footnote(self) -> Text:
        return self.figure.footnote() if self.figure else super().footnote()


class CandidateView(CandidateKeys):
    """All that the log holds on one candidate: its program, what changed, the exact prompt and reply, and how it
    was scored. Until you choose another, it is the best one.

    Where evolog times programs, Timings plots each pair: a dot for the original's time and a square for this
    one's. The lines are their medians.
    """

    title, digit = "Candidate", "3"
    BINDINGS = [
        key("right_square_bracket,l,right", "tab(1)", "tab", "The next tab"),
        key("left_square_bracket,h,left", "tab(-1)", "", "The tab before", show=False),
        key("J", "along(1)", "", "The next candidate by number", show=False),
        key("K", "along(-1)", "", "The candidate before by number", show=False),
    ]
    DEFAULT_CSS = "CandidateView #side { width: 38%; }"
    _tab = "Code"
    _shown: int | None = None
    _tabs: Sequence[str] = ()
    _made: tuple[object, list[Line]] = (None, [])

    def compose(self) -> ComposeResult:
        self.details = DetailsCache()
        self.about = TextPane("Candidate", empty="The run has no candidate yet.", max_rows=6)
        self.body = _Body(empty="Nothing more is known of it yet.")
        self.result = TextPane("Result", empty="It has not been evaluated.")
        self.picture = PicturePane("Picture", classes="tall-only")
        self.timings = TimingPlot("Paired timings", classes="tall-only hidden")
        yield self.about
        yield Horizontal(self.body, Vertical(self.result, self.picture, self.timings, id="side", classes="wide-only"))

    def first_pane(self) -> TextPane:
        return self.body

    def show(self, moment: Moment) -> None:
        if moment.selected is None and self.body.top:  # A new best must not take the page from its reader.
            moment.selected = self._shown
        run, candidate = moment.run, moment.candidate
        self._shown = candidate.id if candidate else None
        if candidate is None:
            self.about.title, self.body.title, self.body.figure = "Candidate", "", None
            for pane in (self.about, self.body, self.result, self.picture):
                pane.show([])
            self.timings.show_pairs([])
            return
        found = self.details.of(moment, candidate)
        self.about.title = f"Candidate #{candidate.id}" + " (marked)" * (moment.marked == candidate.id)
        self.about.show(describe.summary(run, candidate, found), candidate.id)
        self.result.show(describe.results(run, found), candidate.id)
        self.picture.show(found.picture)
        self.timings.show_pairs(found.pairs)

        highlight = moment.highlight if candidate.id == moment.selected else None
        if highlight:
            self._tab, moment.highlight = highlight[0], None
        tabs = self._tabs_of(candidate, found)
        self._tabs = list(tabs)
        tab = self._shown_tab()
        base = self.base_of(candidate)
        if self._made[0] != (found, tab, base):
            self._made = (found, tab, base), tabs[tab]()
        self.body.title = joined(((f" {each} ", f"{CURSOR} {STRONG}" * (each == tab)) for each in tabs), "")
        self.body.note = f"against #{base}, {'its parent' if base == candidate.parent else 'marked'}" * (tab == "Diff")
        self.body.figure = {"Picture": self.picture, "Timings": self.timings}.get(tab)
        self.body.follow = tab == "Agent" and candidate.id in run.flight.agents
        self.body.show(self._made[1], (candidate.id, tab))
        if highlight:
            self.body.find(highlight[1])

    def _tabs_of(self, candidate: Candidate, found: Details) -> dict[str, Callable[[], list[Line]]]:
        """Those that have something to show."""
        run, base = self.moment.run, self.base_of(candidate)
        tabs: dict[str, Callable[[], list[Line]]] = {}
        if (program := found.code) is not None:
            tabs["Code"] = lambda: lines.code(program, run.task.language)
            if base is not None and run.candidates[base].code:
                tabs["Diff"] = lambda: describe.difference(run, base, candidate)
        if agent.used_agent(found):
            tabs["Agent"] = lambda: agent.steps(run, found)
        tabs["Result"] = lambda: describe.results(run, found)
        if found.pairs:
            tabs["Timings"] = list
        if found.calls and "Agent" in tabs:  # The last prompt holds the whole conversation.
            tabs["Prompt"] = lambda: describe.prompts(found.calls[-1:])
        elif found.calls:
            tabs |= {"Prompt": lambda: describe.prompts(found.calls), "Reply": lambda: describe.replies(found)}
        if found.picture:
            tabs["Picture"] = list
        return tabs

    def _shown_tab(self) -> str:
        return self._tab if self._tab in self._tabs else self._tabs[0]

    def action_tab(self, direction: int) -> None:
        self._tab = self._tabs[(self._tabs.index(self._shown_tab()) + direction) % len(self._tabs)]
        self.refill()

    def action_along(self, direction: int) -> None:
        self.select(max(0, min(self.candidate.id + direction, len(self.moment.run.candidates) - 1)))
