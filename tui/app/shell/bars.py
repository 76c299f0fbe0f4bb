"""What surrounds every screen: the header and tabs above, the timeline and keys below."""

from itertools import pairwise
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events
from textual.widgets import TextArea

from ....engine.reports.holdout import is_self_reported
from ... import text
from ..data.moment import Moment
from ..widgets import describe
from ..widgets.gauges import clock, progress
from ..widgets.keys import actions
from ..widgets.lines import Part, fit, joined, line, spread
from ..widgets.panes import Drawn
from ..widgets.theme import ACCENT, BAD, BEST, CURSOR, FAINT, GOOD, KEY, STRONG, WARN, status_style

if TYPE_CHECKING:
    from .frame import Frame

_TAB_LAYOUTS = ((2, None), (1, None), (0, None), (1, 5), (1, 4), (0, 4), (0, 3))
"""Ways to fit the tabs: how much space they get, and how many letters."""
_FAR = 5000
"""Events that take a noticeable while to read."""
_SIGNS = {"running": "●", "paused": "‖", "finished": "✓", "failed": "✗", "interrupted": "!", "waiting": "…"}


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
        alert = line((" Made for 80x24 or more ", f"reverse {WARN}")) if cramped else _alert(self.frame.moment)
        self.styles.height = 2 + bool(alert)
        return [self._header(width), self._tab_row(width), fit(alert, width)]

    def _header(self, width: int) -> Text:
        moment = self.frame.moment
        run, status = moment.run, moment.status
        name = line(" ", (text.one_line(run.name, max(16, width // 4)), STRONG), "  ")
        done = progress(moment) if run.going else None
        share = "" if done is None else f" {min(done, 0.99):.0%}"
        name += line((f"{_SIGNS.get(status, '■')} {status}", status_style(status)), (share, FAINT), "  ")
        facts: list[Part] = [
            line(("best ", FAINT), (describe.score(run, run.best) if run.best else "-", BEST)),
            ("self-reported" * is_self_reported(run.task), WARN),
            *(kind.badge(moment) for kind in self.frame.view_types),
            text.counted(len(run.candidates), "candidate"),
            text.dollars(run.usage.cost, run.usage.unpriced_calls, run.usage.estimated_cost) if run.usage.cost else "",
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
        kinds, current = self.frame.tabs(), type(self.frame.view)
        for gap, letters in _TAB_LAYOUTS:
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


def _alert(moment: Moment) -> Text:
    """What the user should know whichever screen they are on."""
    run = moment.run
    if moment.status == "failed":
        return line((f" ✗ {text.one_line(run.reason)} ", f"reverse {BAD}"))
    if run.flight.delays and moment.status != "interrupted":
        delay = next(reversed(run.flight.delays.values()))
        waiting = f"{text.counted(len(run.flight.delays), 'call')} to be retried within {text.duration(delay.wait)}"
        return line((f" ! {waiting}: {text.one_line(delay.cause)} ", f"reverse {WARN}"))
    if run.flight.calls and (run.stopping or run.ending) and moment.status != "interrupted":
        waiting = f"Waiting for {text.counted(len(run.flight.calls), 'call')} already paid for."
        return line((f" {waiting} Stop{' again' * bool(run.stops)} to leave at once. ", f"reverse {WARN}"))
    return Text()


class Bottom(Bar):
    DEFAULT_CSS = "Bottom { dock: bottom; height: 2; }"
    _track = range(0)

    def paint(self, width: int, height: int) -> list[Text]:
        return [self._timeline(width), self.frame.message or self._keys(width)]

    def _timeline(self, width: int) -> Text:
        moment, speed = self.frame.moment, self.frame.speed
        far = moment.distance(moment.read, moment.goal) >= _FAR
        if far and moment.rewound:  # The timeline is at the goal already, so it shows no progress.
            done = moment.events.count(moment.read) / moment.events.count(moment.goal)
            mode = (f" reading {done:3.0%} ", f"reverse {WARN}")
        elif moment.behind and (far or moment.rewound or not moment.live):
            mode = ("reading", f"reverse {WARN}")
        elif speed:
            mode = (f"▶ {speed}/s", f"reverse {WARN}")
        elif moment.rewound:
            mode = ("◀ past", f"reverse {WARN}")
        else:
            mode = ("live", f"reverse {GOOD}") if moment.live else ("end", f"reverse {FAINT}")
        left = line((mode[0].center(9), mode[1]), " ")
        total = str(len(moment.events.seqs))
        right = line((" event ", FAINT), f"{moment.events.count(moment.reached):>{len(total)}}", (f"/{total} ", FAINT))
        if moment.last != len(moment.events.seqs):  # The number that `t`, `fork --at` and SQL know it by.
            right += line(("· seq ", FAINT), f"{moment.reached:>{len(str(moment.last))}} ")
        self._track = range(left.cell_len, max(left.cell_len + 2, width - right.cell_len))
        return line(left, _track(moment, len(self._track)), right)

    def _keys(self, width: int) -> Text:
        editing = isinstance(self.frame.focused, TextArea)
        right = line(("f1" if editing else "?", KEY), " help  ", ("ctrl+q" if editing else "q", KEY), " quit ")
        shown = [each for each in actions(self.frame) if each.enabled and each.binding.show]
        if self.frame.moment.rewound:  # The way back to the present matters most.
            shown.sort(key=lambda each: each.group != "Time travel")
        hints = line(" ")
        for action in shown:
            hint = line((action.keys[0], KEY), f" {action.binding.description}  ")
            if hints.cell_len + hint.cell_len + right.cell_len < width:
                hints += hint
        return spread(hints, right, width)

    def on_click(self, event: events.Click) -> None:
        if event.y == 0 and event.x in self._track:
            moment, share = self.frame.moment, self._track.index(event.x) / (len(self._track) - 1)
            self.frame.travel(moment.shifted(moment.first, round(share * (len(moment.events.seqs) - 1))))


def _track(moment: Moment, width: int) -> Text:
    """The whole run, with a mark wherever the best changed."""
    seqs = moment.events.seqs
    step = max(1, len(seqs) - 1) / (width - 1)
    ends = [moment.shifted(moment.first, int((cell + 0.5) * step)) for cell in range(width)]
    marked = [after > before for before, after in pairwise([0, *map(moment.improvements.count, ends)])]
    here = round(moment.distance(moment.first, moment.reached) / step)
    return line(
        ("".join("━┷"[each] for each in marked[:here]), WARN if moment.rewound else ACCENT),
        ("●", STRONG),
        ("".join("─┴"[each] for each in marked[here + 1 :]), FAINT),
    )
