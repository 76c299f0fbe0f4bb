"""What a screen is. To add one, put a subclass of `View` in a module of `screens`."""

from collections.abc import Callable
from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import TYPE_CHECKING, ClassVar

from textual.widget import Widget

from .. import screens
from ..data.moment import Moment
from ..widgets.lines import Part

if TYPE_CHECKING:
    from ..shell.frame import Frame


class View(Widget):
    """A screen's panes. Its docstring opens its help. It is made when first opened, and anew for another run."""

    DEFAULT_CSS = "View { width: 1fr; height: 1fr; }"
    title: ClassVar[str]
    digit: ClassVar[str] = ""
    """The key that opens it, and its place among the tabs."""
    whole_log: ClassVar[bool] = False
    """It shows other runs too, so it is kept when the run changes, and redrawn about once a second."""
    tabbed: ClassVar[bool] = True
    """If not, it has a tab only while it is open."""

    def __init__(self, frame: "Frame") -> None:
        super().__init__()
        self.frame = frame
        self._moment = frame.moment
        self.last_focused: Widget | None = None
        """The pane that had the focus when the user left."""

    @property
    def moment(self) -> Moment:
        return self.frame.moment if self.whole_log else self._moment

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        """Whether it has anything to show of this run. It is asked at every redraw, so it must be quick."""
        return True

    @classmethod
    def badge(cls, moment: Moment) -> Part:
        """A word or two for the header of every screen. It too must be quick."""
        return ""

    def show(self, moment: Moment) -> None:
        """Fill the panes with the run as of `moment.run.seq`, and with nothing later."""
        raise NotImplementedError

    def idle(self, moment: Moment) -> None:
        """Use an idle moment to prefetch what the next key may need."""

    def to_compare(self) -> tuple[str, str]:
        """The two runs or candidates that `D` offers to compare."""
        return self.moment.counterpart(), self.moment.name

    def first_pane(self) -> Widget | None:
        """The one that has the focus at first."""
        return next(iter(self.frame.focus_chain), None)

    def on_mount(self) -> None:
        self.call_later(self.frame.enter, self)

    def refill(self, *_: object) -> None:
        if self.frame.view is self and self.is_mounted:
            self.show(self.moment)

    def opener(self, candidate_of: Callable[..., int | None]) -> Callable[[object], None]:
        """For a table's `chosen`: Enter opens the candidate that a row is about."""
        return lambda row: self.frame.inspect(candidate_of(row))


def discover() -> list[type[View]]:
    modules = [import_module(f"{screens.__name__}.{each.name}") for each in iter_modules(screens.__path__)]
    classes = {each for module in modules for _, each in getmembers(module, isclass)}
    found = [each for each in classes if issubclass(each, View) and hasattr(each, "title")]
    return sorted(found, key=lambda each: (not each.digit, each.digit, each.title))
