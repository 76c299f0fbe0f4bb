"""The keys that ask the log a question, from any screen."""

from ..screens.costs import Costs
from ..screens.diff import Diff
from ..screens.grep import Grep
from ..widgets.dialogs import Field, Form
from ..widgets.keys import key
from .frame import Frame

_ASK = "Ask the log"


class Questions(Frame):
    BINDINGS = [
        key("ctrl+f", "grep", "grep", "Find where a text was tried, in every run", group=_ASK),
        key("A", "blame", "blame", "Show which step wrote each line of the candidate", group=_ASK),
        key("D", "diff", "diff", "Compare two runs, or two candidates of any runs", group=_ASK),
        key("dollar_sign", "open('costs')", "costs", "Show where the money went", group=_ASK),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if (action, parameters) == ("open", ("costs",)):
            return Costs.applies(self.moment) or None
        return super().check_action(action, parameters)

    def action_grep(self) -> None:
        def search(text: str) -> None:
            self.open(Grep.title)
            assert isinstance(self.view, Grep)
            self.view.search(text)

        field = Field("", self.view.text if isinstance(self.view, Grep) else "")
        self.app.push_screen(Form("Search every run", "In programs, plans, replies and feedback.", [field], search))

    def action_blame(self) -> None:
        self.moment.blamed = self.moment.selected
        self.open("blame")
        self.redraw()

    def action_diff(self) -> None:
        def compare(one: str, other: str) -> None:
            self.open(Diff.title)
            assert isinstance(self.view, Diff)
            self.view.pair = one, other
            self.view.refill()

        fields = [Field(label, value) for label, value in zip("AB", self.view.to_compare(), strict=True)]
        words = "Two runs, or two candidates as RUN:N. Beside a candidate, a run stands for its best."
        self.app.push_screen(Form("Compare", words, fields, compare))
