"""What surrounds every screen: the header and tabs above, the timeline and keys below."""

from bisect import bisect_left
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events
from textual.widgets import TextArea

from ....engine.reports.holdout import is_self_reported
from ... import text
from ..data.moment import Moment
from ..widgets.gauges import clock
from ..widgets.keys import offers
from ..widgets.lines import Part, fit, joined, line, spread
from ..widgets.panes import Drawn
from ..widgets.theme import ACCENT, BAD, BEST, CURSOR, FAINT, GOOD, KEY, STRONG, WARN, status_style

if TYPE_CHECKING:
    from .frame import Frame

_TIGHTER = ((2, None), (1, None), (0, None), (1, 5), (1, 4), (0, 4), (0, 3))
"""Ways to fit the tabs: how much space they get, and how many letters."""
_FAR = 5000
"""Events that take a noticeable while to read."""
_SIGNS = {"running": "●", "paused": "‖", "finished": "✓", "failed": "✗", "interrupted": "!"}


class Bar(Drawn):
    def __init__(self, frame: "Frame") -> None:
        super().__init__()
        self.frame = frame


class Top(Bar):
    DEFAULT_CSS = "Top { dock: top; height: 2; }"
    _tabs: tuple[tuple[int, str], ...] = ()
    """Where each tab ends, and its screen."""

    def paint(self, width: int, height: int) -> list[Text]:
        cramped = self.app.size.width < 60 or self.app.size.height < 16
        alarm = line((" Made for 80x24 or more ", f"reverse {WARN}")) if cramped else alarm_of(self.frame.moment)
        self.styles.height = 2 + bool(alarm)
        return [self._header(width), self._tab_row(width), fit(alarm, width)]

    def _header(self, width: int) -> Text:
        moment = self.frame.moment
        run, status = moment.run, moment.status
        name = line(" ", (text.one_line(run.name, max(16, width // 4)), STRONG), "  ")
        name += line((f"{_SIGNS.get(status, '■')} {status}", status_style(status)), "  ")
        limit = run.settings.candidate_limit if run.engine else None
        made = run.usage.proposed if run.engine else len(run.candidates)
        facts: list[Part] = [
            line(("best ", FAINT), (text.score(run.best_score), BEST)),
            ("self-reported" * is_self_reported(run.task), WARN),
            *(kind.badge(moment) for kind in self.frame.kinds),
            f"{made:,}/{limit:,}" if limit else text.counted(made, "candidate"),
            text.dollars(run.usage.cost, run.usage.unpriced_calls) if run.usage.cost else "",
            clock(moment.elapsed) if run.engine else "",
        ]
        while len(facts) > 1 and name.cell_len + joined(facts).cell_len + 2 > width:
            facts.pop()
        right = joined(facts) + " "
        about = [
            each for each in (run.task.name, run.settings.search, ", ".join(run.settings.models)) if each != "unknown"
        ]
        while about and name.cell_len + joined(about).cell_len + right.cell_len + 3 > width:
            about.pop()
        return spread(name + joined((each, FAINT) for each in about), right, width)

    def _tab_row(self, width: int) -> Text:
        kinds, current = self.frame.offered(), type(self.frame.view)
        for gap, letters in _TIGHTER:
            tabs = [
                line((f" {kind.digit} {kind.title} ".replace("  ", " "), f"{CURSOR} {STRONG}"), " " * (gap < 2))
                if kind is current
                else line(" " * (gap > 1), (kind.digit, KEY), " " * bool(gap and kind.digit), kind.title[:letters], " ")
                for kind in kinds
            ]
            if sum(tab.cell_len for tab in tabs) <= width:
                break
        ends = [sum(tab.cell_len for tab in tabs[: index + 1]) for index in range(len(tabs))]
        self._tabs = tuple(zip(ends, (kind.title for kind in kinds), strict=True))
        return line(*tabs)

    def on_click(self, event: events.Click) -> None:
        if event.y == 1 and (title := next((title for end, title in self._tabs if event.x < end), None)):
            self.frame.action_open(title)


def alarm_of(moment: Moment) -> Text:
    """What the user should know whichever screen they are on."""
    run = moment.run
    if moment.status == "failed":
        return line((f" ✗ {text.one_line(run.reason)} ", f"reverse {BAD}"))
    if run.flight.delays and moment.status != "interrupted":
        delay = next(reversed(run.flight.delays.values()))
        waiting = f"{text.counted(len(run.flight.delays), 'call')} held up, next try within {text.duration(delay.wait)}"
        return line((f" ! {waiting}: {text.one_line(delay.cause)} ", f"reverse {WARN}"))
    return Text()


class Bottom(Bar):
    DEFAULT_CSS = "Bottom { dock: bottom; height: 2; }"
    _track = range(0)

    def paint(self, width: int, height: int) -> list[Text]:
        return [self._timeline(width), self.frame.message or self._keys(width)]

    def _timeline(self, width: int) -> Text:
        moment, speed = self.frame.moment, self.frame.speed
        far = moment.goal - moment.read >= _FAR
        if far and moment.rewound:  # The timeline is at the goal already, so it shows no progress.
            mode = (f" reading {(moment.read - moment.first) / (moment.goal - moment.first):3.0%} ", f"reverse {WARN}")
        elif moment.behind and (far or moment.rewound or not moment.live):
            mode = ("reading", f"reverse {WARN}")
        elif speed:
            mode = (f"▶ {speed}/s", f"reverse {WARN}")
        elif moment.rewound:
            mode = ("◀ past", f"reverse {WARN}")
        else:
            mode = ("live", f"reverse {GOOD}") if moment.live else ("end", f"reverse {FAINT}")
        left = line((mode[0].center(9), mode[1]), " ")
        last = str(moment.last)
        right = line((" event ", FAINT), f"{moment.reached:>{len(last)}}", (f"/{last} ", FAINT))
        self._track = range(left.cell_len, max(left.cell_len + 2, width - right.cell_len))
        return line(left, _track(moment, len(self._track)), right)

    def _keys(self, width: int) -> Text:
        editing = isinstance(self.frame.focused, TextArea)
        right = line(("f1" if editing else "?", KEY), " help  ", ("ctrl+q" if editing else "q", KEY), " quit ")
        shown = [each for each in offers(self.frame) if each.enabled and each.binding.show]
        if self.frame.moment.rewound:  # The way back to the present matters most.
            shown.sort(key=lambda each: each.group != "Time travel")
        hints = line(" ")
        for offer in shown:
            hint = line((offer.keys[0], KEY), f" {offer.binding.description}  ")
            if hints.cell_len + hint.cell_len + right.cell_len < width:
                hints += hint
        return spread(hints, right, width)

    def on_click(self, event: events.Click) -> None:
        if event.y == 0 and event.x in self._track:
            moment, share = self.frame.moment, self._track.index(event.x) / (len(self._track) - 1)
            self.frame.travel(round(moment.first + share * (moment.last - moment.first)))


def _track(moment: Moment, width: int) -> Text:
    """The whole run, with a mark wherever the best changed."""
    step = max(1, moment.last - moment.first) / (width - 1)
    edges = [bisect_left(moment.improvements, moment.first + (cell - 0.5) * step) for cell in range(width + 1)]
    marked = [edges[cell + 1] > edges[cell] for cell in range(width)]
    here = round((moment.reached - moment.first) / step)
    return line(
        ("".join("━┷"[each] for each in marked[:here]), WARN if moment.rewound else ACCENT),
        ("●", STRONG),
        ("".join("─┴"[each] for each in marked[here + 1 :]), FAINT),
    )
