"""Help, the palette, and screens by name."""

import inspect
from functools import partial
from itertools import groupby

from ..widgets.dialogs import Option, Page, Picker, whole_number
from ..widgets.keys import Action, actions, key
from ..widgets.lines import Labelled, Line, fit, heading, line
from ..widgets.theme import FAINT, KEY
from .frame import Frame


class Help(Frame):
    BINDINGS = [
        key("colon", "name", "go to", "Go to a screen by name, or to a candidate or an event", group="Screens"),
        key("ctrl+p", "palette", "commands", "Every command that applies here", group="Screens"),
        key("question_mark,f1", "help", "help", "Help", show=False, group="Screens"),
    ]

    def action_help(self) -> None:
        about = (inspect.getdoc(self.view) or "").split("\n\n")
        lines: list[Line] = ["\n\n".join(paragraph.replace("\n", " ") for paragraph in about)]
        for group, members in groupby(actions(self), lambda each: each.group):
            rows = [(" ".join(each.keys), each.binding.tooltip, each.enabled) for each in members]
            rows[:0] = [("0 to 9", "The screen with that number", True)] * (group == "Screens")
            lines += ["", heading(group)]
            for keys, meaning, enabled in rows:
                label = fit(line("  ", (keys, KEY if enabled else FAINT)), 22)
                lines.append(Labelled(label, line((meaning, "" if enabled else FAINT))))
        self.app.push_screen(Page(f"Help: {self.view.title}", lines))

    def action_palette(self) -> None:
        commands = [each for each in actions(self) if each.enabled and each.group != "Move"]
        options = [Option(each.binding.tooltip, partial(self._do, each), (each.keys[0], KEY)) for each in commands]
        screens = [Option(f"Screen: {each.name}", each.pick, each.aside) for each in self._screens()]
        self.app.push_screen(Picker("Commands", options + screens, hint="Type a few letters"))

    async def _do(self, action: Action) -> None:
        await self.app.run_action(action.binding.action, action.owner)

    def action_name(self) -> None:
        self.app.push_screen(Picker("Go to", self._screens(), self._numbered, "A screen's name, or a number"))

    def _screens(self) -> list[Option]:
        return [Option(kind.title, partial(self.open, kind.title), (kind.digit, KEY)) for kind in self.available()]

    def _numbered(self, typed: str) -> list[Option]:
        if typed in ("q", "quit"):
            return [Option("Quit", partial(self.run_action, "quit"))]
        if (number := whole_number(typed)) is None:
            return []
        moment, options = self.moment, []
        if number < len(moment.run.candidates):
            options.append(Option(f"Candidate {number}", partial(self.inspect, number)))
        if moment.first <= number <= moment.last:
            options.append(Option(f"Event {number}", partial(self.travel, number), ("the run as it was then", FAINT)))
        return options
