"""Boxes that open over a screen: a question, a form, a list to pick from, and a page to read."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from ....engine.errors import InputError, SetupError
from ....eventlog.errors import LogError
from ...text import literal, one_line
from .lines import Line, Part, line
from .rows import Column, Rows
from .text_pane import TextPane
from .theme import FAINT, KEY

USER_ERRORS = (InputError, SetupError, LogError, OSError, UnicodeError)
"""Errors whose message is for the user."""


class Dialog(ModalScreen[None]):
    BINDINGS = [Binding("escape,ctrl+c", "close", priority=True)]
    DEFAULT_CSS = """
    Dialog { align: center middle; background: transparent; }
    Dialog:ansi { background: transparent; }
    Dialog .box {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1; background: ansi_default;
        border: heavy ansi_cyan; border-title-style: bold; border-subtitle-color: ansi_default;
    }
    Dialog Pane { background: ansi_default; }
    Dialog Horizontal { height: 1; }
    Dialog .label { width: auto; padding-right: 1; color: ansi_cyan; text-style: bold; }
    Dialog Input { width: 1fr; }
    Dialog .words { margin-bottom: 1; }
    Dialog #problem { color: ansi_red; margin-top: 1; display: none; }
    """

    def box(self, title: str, keys: str) -> Vertical:
        box = Vertical(classes="box")
        box.border_title, box.border_subtitle = Content(one_line(title)), Content(keys)
        return box

    def action_close(self) -> None:
        if self.is_current:
            self.dismiss()


def _words(text: str, classes: str = "", id: str | None = None) -> Static:
    return Static(Content(literal(text)), classes=classes, id=id)


class Entry(Input):
    """One line of text. What is pasted into it stays text."""

    def replace(self, text: str, start: int, end: int) -> None:
        super().replace(literal(text).replace("\t", " "), start, end)

    def _on_paste(self, event: events.Paste) -> None:
        event.prevent_default().stop()
        self.replace(" ".join(event.text.splitlines()), *self.selection)

    def on_mount(self) -> None:
        self.cursor_blink = False


class Question(Dialog):
    """Each answer is a key, what it means, and what to do."""

    def __init__(self, title: str, words: str, answers: Sequence[tuple[str, str, Callable[[], object]]]) -> None:
        super().__init__()
        self._title, self._words, self._answers = title, words, answers

    def compose(self) -> ComposeResult:
        with self.box(self._title, "esc cancel"):
            yield _words(self._words, "words")
            for keys, meaning, _ in self._answers:
                yield Horizontal(_words(keys.split(",")[0] + " ", "label"), _words(meaning))

    def on_key(self, event: events.Key) -> None:
        for keys, _, answer in self._answers:
            if event.key in keys.split(",") and self.is_current:
                event.stop()
                self.dismiss()
                answer()


@dataclass(frozen=True)
class Field:
    label: str
    value: str = ""
    example: str = ""


class Form(Dialog):
    """`submit` gets the fields' values. If it refuses them, the form stays open and says why."""

    BINDINGS = [Binding("down", "app.focus_next"), Binding("up", "app.focus_previous")]

    def __init__(self, title: str, words: str, fields: Sequence[Field], submit: Callable[..., object]) -> None:
        super().__init__()
        self._title, self._words, self._fields, self._submit = title, words, fields, submit
        self._busy = False

    def compose(self) -> ComposeResult:
        width = max(len(field.label) for field in self._fields)
        with self.box(self._title, "tab next · " * (len(self._fields) > 1) + "enter accept · esc cancel"):
            if self._words:
                yield _words(self._words, "words")
            for field in self._fields:
                entry = Entry(literal(field.value).replace("\n", " "), literal(field.example), compact=True)
                yield Horizontal(_words(f"{field.label:<{width}} ❯".lstrip(), "label"), entry)  # noqa: RUF001
            yield _words("", id="problem")

    async def on_input_submitted(self) -> None:
        if self._busy:
            return
        self._busy = True
        try:
            outcome = self._submit(*(entry.value.strip() for entry in self.query(Entry)))
        except USER_ERRORS as error:
            self._fail(error)
        else:
            if isinstance(outcome, Awaitable):
                self._say("Working…")
                self.app.run_worker(self._finish(outcome))
            else:
                self.action_close()

    async def _finish(self, outcome: Awaitable[object]) -> None:
        try:
            await outcome
        except USER_ERRORS as error:
            self._fail(error)
        else:
            self.action_close()

    def _fail(self, error: Exception) -> None:
        self._busy = False
        if self.is_current:
            self._say(str(error))
        else:
            self.app.push_screen(Page(f"{self._title}: that did not work", [str(error)]))

    def _say(self, words: str) -> None:
        for problem in self.query("#problem").results(Static):
            problem.update(Content(literal(words)))
            problem.display = True


def ask(asker: Widget, title: str, then: Callable[[str], object], value: str = "", words: str = "") -> None:
    """Ask for one line of text."""
    asker.app.push_screen(Form(title, words, [Field("", value)], then))


def whole_number(typed: str) -> int | None:
    """As in `1200`, `1,200` or `#1200`."""
    found = re.fullmatch(r"#?(\d{1,18})", typed.replace(",", ""))
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Option:
    name: str
    pick: Callable[[], object]
    aside: Part = ""


class Picker(Dialog):
    """A list that narrows as the user types. `typed` may make further options out of the text itself."""

    BINDINGS = [
        Binding("down,ctrl+n,tab", "move(1)"),
        Binding("up,ctrl+p,shift+tab", "move(-1)"),
    ]
    DEFAULT_CSS = "Picker Rows { width: 76; max-width: 100%; height: 15; }"

    def __init__(
        self, title: str, options: Sequence[Option], typed: Callable[[str], list[Option]] = lambda _: [], hint: str = ""
    ) -> None:
        super().__init__()
        self._title, self._options, self._typed, self._hint = title, options, typed, hint
        columns = [Column("", flexible=True), Column("", flexible=True)]
        self.list = Rows("", columns, cells=lambda each: (each.name, each.aside), empty="Nothing matches.")
        self.list.can_focus = False
        self.list.chosen = self._pick

    def compose(self) -> ComposeResult:
        with self.box(self._title, "↑↓ choose · enter accept · esc cancel"):
            yield Horizontal(_words("❯", "label"), Entry(placeholder=self._hint, compact=True))  # noqa: RUF001
        yield self.list

    def on_mount(self) -> None:
        self.list.show(self._options)

    def on_input_changed(self, event: Input.Changed) -> None:
        search = event.value.strip().lower()
        found = [each for each in self._options if all(word in each.name.lower() for word in search.split())]
        found.sort(key=lambda each: not each.name.lower().startswith(search))
        self.list.show(self._typed(search) + found, 0)

    def action_move(self, rows: int) -> None:
        self.list.action_move(rows)

    def on_input_submitted(self) -> None:
        self.list.action_choose()

    def _pick(self, option: Option) -> None:
        if self.is_current:
            self.dismiss()
            self.app.call_later(option.pick)


class Page(Dialog):
    BINDINGS = [Binding("q,question_mark,f1,enter", "close")]
    DEFAULT_CSS = "Page TextPane { width: 110; max-width: 100%; max-height: 100%; }"

    def __init__(self, title: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self.pane = TextPane(title, max_rows=200)
        self.pane.lines, self.pane.note = lines, line(("esc", KEY), (" close", FAINT))

    def compose(self) -> ComposeResult:
        yield self.pane
