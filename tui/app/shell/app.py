"""The app, and quitting it."""

from collections.abc import Callable
from contextlib import suppress

from textual.binding import Binding
from textual.driver import Driver
from textual.message_pump import MessagePump

from ....engine.errors import InputError
from ....engine.runs import control
from ....eventlog.errors import LogError
from ..data.moment import Moment
from ..widgets.dialogs import Question
from ..widgets.keys import key
from ..widgets.theme import THEME, WARN
from .editor import Editing
from .help import Help
from .questions import Questions
from .steering import Steering
from .travel import Travel
from .typeahead import TypeaheadApp


class Main(Editing, Help, Questions, Steering, Travel):
    BINDINGS = [key("q,ctrl+c", "quit", "quit", "Quit", show=False, group="Screens")]
    _quitting = False

    def _live_runs(self) -> list[str]:
        return [run for run in dict.fromkeys(self.started) if self.moment.log.is_live(run)]

    def action_quit(self) -> None:
        live = self._live_runs()
        if self._quitting or not live:
            self.app.exit()
            return
        them = "it" if len(live) == 1 else "them"
        answers: list[tuple[str, str, Callable[[], object]]] = [
            ("d,q,enter", f"Detach, and leave {them} going. `evolog watch` comes back.", self.app.exit),
            ("s", f"Stop {them}, and quit. `evolog resume` goes on.", self._stop_and_quit),
        ]
        self.app.push_screen(Question("Quit", f"Still going: {', '.join(live)}.", answers))

    def _stop_and_quit(self) -> None:
        self._quitting = True
        for run in self._live_runs():
            with suppress(InputError):  # It has ended meanwhile.
                control.stop(self.moment.log.path, run)
        self.flash("Stopping, once the winner has been checked. q quits without waiting.", WARN)

    def step(self) -> None:
        super().step()
        if self._quitting and not self._live_runs():
            self.app.exit()


class Evolog(TypeaheadApp):
    TITLE = "evolog"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS = [Binding("ctrl+q", "quit", priority=True, show=False)]
    CSS = """
    Main { overflow: hidden; }
    Main.-maximized-view { hatch: none !important; }
    Main .-maximized { width: 1fr !important; height: 1fr !important; }
    Main .-maximized { max-width: 100% !important; max-height: 100% !important; }
    ToastRack { margin-bottom: 2; }
    Toast, Toast.-warning, Toast.-information {
        border: round ansi_yellow; background: ansi_default; padding: 0 1; margin: 0;
    }
    Input > .input--cursor, TextArea .text-area--cursor {
        color: ansi_default !important; background: ansi_default !important; text-style: reverse !important;
    }
    Input > .input--selection, TextArea .text-area--selection {
        color: ansi_cyan !important; background: ansi_default !important; text-style: underline !important;
    }
    Main .hidden, Main.-narrow .wide-only, Main.-short .tall-only, Main.-wide .narrow-only { display: none; }
    """

    log_error: LogError | None = None

    def __init__(
        self, moment: Moment, *, start: str = "overview", read_only: bool = False, driver: type[Driver] | None = None
    ) -> None:
        super().__init__(driver_class=driver, ansi_color=True)
        self.theme, self.animation_level = THEME, "none"
        self.frame = Main(moment, lambda: getattr(self._driver, "sent", 0), start, read_only)

    def get_default_screen(self) -> Main:
        return self.frame

    def _handle_exception(self, error: Exception) -> None:
        """A damaged log gets its message, as in any command, rather than a traceback."""
        if isinstance(error, LogError):
            self.log_error = error
            self.exit()
        else:
            super()._handle_exception(error)

    def key_path(self) -> list[MessagePump]:
        return [self.frame.view, *super().key_path()]  # A new screen takes the focus once it is mounted.

    async def action_quit(self) -> None:
        if isinstance(self.screen, Question):
            self.exit()
        else:
            self.frame.action_quit()
