"""The frame: which run, moment and screen are shown, and keeping them up to date."""

from collections.abc import Awaitable, Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.timer import Timer

from ...text import one_line
from ..data.moment import Moment
from ..data.throttle import Throttle
from ..screens.view import View, discover
from ..widgets.dialogs import USER_ERRORS, Page
from ..widgets.keys import key
from ..widgets.lines import line, plain
from ..widgets.theme import GOOD, TALL, WARN, WIDE
from .bars import Bottom, Top
from .commands import run_command

TICK = 0.1
FRAME = 0.025
SLICE = 0.2
"""Seconds of folding before keys and the screen get their turn."""


class Frame(Screen[None]):
    AUTO_FOCUS = ""
    ESCAPE_TO_MINIMIZE = False
    ALLOW_IN_MAXIMIZED_VIEW = "Bar"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (TALL, "-tall")]
    BINDINGS = [
        *(Binding(digit, f"open('{digit}')", show=False) for digit in "0123456789"),
        key("right_square_bracket", "turn(1)", "next", "The next screen", show=False, group="Screens"),
        key("left_square_bracket", "turn(-1)", "previous", "The screen before", show=False, group="Screens"),
        key("tab", "pane(1)", "pane", "The next pane", show=False, group="Screens"),
        Binding("shift+tab", "pane(-1)", show=False),
        key("z", "zoom", "zoom", "Enlarge this pane, or put it back", show=False, group="Screens"),
        key("ctrl+z", "app.suspend_process", "", "Suspend the TUI, to the shell", show=False, group="Screens"),
        key("escape", "back", "back", "Back", show=False, group="Screens"),
    ]

    def __init__(self, moment: Moment, sent: Callable[[], int], start: str, read_only: bool) -> None:
        super().__init__()
        self.moment, self.read_only = moment, read_only
        moment.work(SLICE)
        self.view_types = discover()
        self.view = (self._view_type(start) or self.view_types[1])(self)
        self.speed = 0
        """Events a second, while the run is played back."""
        self.redraws = 0
        """A version for what can change without an event, such as whether another run's engine is alive."""
        self.message = Text()
        self.started: list[str] = []
        """The runs whose engines were started from here."""
        self._views = {type(self.view): self.view}
        self._history: list[str] = []
        self._top, self._bottom, self._throttle = Top(self), Bottom(self), Throttle(sent)
        self._shown: object = None
        self._painted = False
        self._pending: Timer | None = None
        self._message_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self._top, self._bottom, self.view)

    def on_mount(self) -> None:
        self._work()
        self.set_interval(TICK, self.tick)
        self.bindings_updated_signal.subscribe(self, lambda _: self._bottom.redraw())

    # Keeping up

    def tick(self) -> None:
        moment = self.moment
        if self._painted and self._throttle.since > 2 * FRAME and not self.speed and not moment.behind:
            self.idle()
        if moment.behind and self._throttle.since > 1:  # A starved process may skip the timer that was to do this.
            self._work()
        elif not moment.behind and self._throttle.due(news=True, hurry=bool(self.speed)):
            moment.poll()
            self.step()
            if self._news() != self._shown or (self._throttle.due(news=False) and (moment.live or self.view.whole_log)):
                self._work()

    def step(self) -> None:
        """Called at each look at the log."""

    def idle(self) -> None:
        """Called while the screen is up to date and nothing is to be done."""
        if self.view.is_mounted:
            self.view.idle(self.moment)

    def _news(self) -> object:
        return self.moment.goal, self.moment.last, self.moment.live

    def _work(self) -> None:
        self.moment.work(SLICE)
        if not self.moment.behind or (not self.moment.rewound and self._throttle.due(news=True)):
            self.redraw()
        if self.moment.behind:
            self._schedule_work()

    def _schedule_work(self) -> None:
        """First show that the run is being read."""
        self._bottom.redraw()
        if self._pending:
            self._pending.stop()
        self._pending = self.set_timer(FRAME, self._catch_up)

    def _catch_up(self) -> None:
        if self.moment.behind:
            self._work()

    def redraw(self) -> None:
        self._throttle.drawn()
        self.redraws += 1
        self._shown, self._painted = self._news(), False
        self.call_after_refresh(setattr, self, "_painted", True)
        if self.view.is_mounted:
            self.view.show(self.moment)
        self._top.redraw()
        self._bottom.redraw()

    def travel(self, seq: int | None) -> None:
        """Show the run as of that event, or keep up with its latest."""
        self.moment.go(seq)
        if self.moment.far:
            self._schedule_work()
        else:
            self._work()

    def switch(self, run: str, screen: str = "overview") -> None:
        """Show another run."""
        if run != self.moment.name:
            self.minimize()
            self.moment, self.speed = Moment(self.moment.log, run), 0
            for kind in [kind for kind in self._views if not kind.whole_log]:
                self._views.pop(kind).remove()
        self.open(screen)
        self._work()

    # Screens

    def available(self) -> list[type[View]]:
        return [kind for kind in self.view_types if kind is type(self.view) or kind.applies(self.moment)]

    def tabs(self) -> list[type[View]]:
        return [kind for kind in self.available() if kind.tabbed or kind is type(self.view)]

    def _view_type(self, name: str) -> type[View] | None:
        return next((kind for kind in self.view_types if name.lower() in (kind.title.lower(), kind.digit)), None)

    def open(self, name: str) -> None:
        """Go to a screen, in a way that Esc undoes."""
        kind = self._view_type(name)
        if kind is None or self._views.get(kind) is self.view:
            return
        self._history = [*self._history, self.view.title]
        self.minimize()
        self.view.last_focused, self.view.display = self.focused, False
        self.set_focus(None)
        if kind in self._views:
            self.view = self._views[kind]
            self.enter(self.view)
        else:
            self.view = self._views[kind] = kind(self)
            self.mount(self.view)

    def enter(self, view: View) -> None:
        if view is self.view:
            view.display = True
            self.redraw()
            self.set_focus(view.last_focused if view.last_focused in self.focus_chain else view.first_pane())

    def inspect(self, candidate: int | None, run: str | None = None, find: tuple[str, str] | None = None) -> None:
        """Open the Candidate screen on it. A result that names its `run` is of the log as it is now."""
        if candidate is None:
            return
        self.switch(run or self.moment.name, "candidate")
        self.moment.selected, self.moment.highlight = candidate, find
        if candidate >= len(self.moment.run.candidates):
            self.moment.poll()
            self.travel(None)
        self.redraw()

    def action_open(self, name: str) -> None:
        kind = self._view_type(name)
        if kind in self.available():
            self.open(name)
        elif kind:
            self.flash(f"The {kind.title} screen has nothing to show of this run.", WARN)

    def action_turn(self, direction: int) -> None:
        kinds = self.tabs()
        self.open(kinds[(kinds.index(type(self.view)) + direction) % len(kinds)].title)

    def action_pane(self, direction: int) -> None:
        self._refresh_layout()  # Panes are taken in the order in which they lie, which the last key may have changed.
        (self.focus_next if direction > 0 else self.focus_previous)()

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)

    def action_back(self) -> None:
        if self.maximized:
            self.minimize()
        elif self._history:
            *earlier, last = self._history
            self.action_open(last)
            self._history = earlier

    # Messages

    def flash(self, words: str, style: str = GOOD) -> None:
        """A short message in place of the keys, for a few seconds."""
        self.message = line((f" {one_line(words)}", style)) if words else Text()
        self._bottom.redraw()
        if self._message_timer:
            self._message_timer.stop()
        self._message_timer = self.set_timer(4, lambda: self.flash("")) if words else None

    def show_error(self, error: Exception) -> None:
        self.app.push_screen(Page("That did not work", plain(str(error))))

    def attempt(self, work: Awaitable[object]) -> None:
        """Do it in the background, and show the user why if it fails."""

        async def guarded() -> None:
            try:
                await work
            except USER_ERRORS as error:
                self.show_error(error)

        self.run_worker(guarded())

    async def launch(self, command: str, *arguments: str) -> str:
        """Start an engine apart from this process, as `evolog COMMAND --detach` does, and show its run."""
        summary = await run_command(self.moment.log.path, command, "--detach", *arguments)
        run = self.moment.log.find_run(summary["run"])
        self.started.append(run)
        self.switch(run)
        self.moment.poll()
        self.travel(None)
        return run
