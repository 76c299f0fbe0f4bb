"""The keys that move through time."""

import time

from ....engine.errors import InputError
from ....eventlog import events as ev
from ..widgets.dialogs import ask, whole_number
from ..widgets.keys import key
from ..widgets.theme import WARN
from .frame import Frame

SPEEDS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)
_UNITS: dict[str, type[ev.Event]] = {"candidate": ev.CandidateSettled, "improvement": ev.BestChanged}
_TIME = "Time travel"


class Travel(Frame):
    BINDINGS = [
        key("L", "latest", "latest", "Back to the present", group=_TIME),
        key("less_than_sign", "step('candidate', -1)", "rewind", "Back a candidate", group=_TIME),
        key("greater_than_sign", "step('candidate', 1)", "forward", "On a candidate", group=_TIME),
        key("comma", "step('event', -1)", "", "Back an event", show=False, group=_TIME),
        key("full_stop", "step('event', 1)", "", "On an event", show=False, group=_TIME),
        key("left_curly_bracket", "step('improvement', -1)", "", "Back an improvement", show=False, group=_TIME),
        key("right_curly_bracket", "step('improvement', 1)", "", "On an improvement", show=False, group=_TIME),
        key("left_parenthesis", "leap(-1)", "", "Back a tenth of the run", show=False, group=_TIME),
        key("right_parenthesis", "leap(1)", "", "On a tenth of the run", show=False, group=_TIME),
        key("t", "go_to", "", "Go to an event by its number", show=False, group=_TIME),
        key("space", "play", "play", "Play the run back, or hold it", group=_TIME),
        key("plus,equals_sign", "speed(1)", "faster", "Play faster", group=_TIME),
        key("minus", "speed(-1)", "slower", "Play slower", group=_TIME),
    ]
    _played_at = 0.0

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "latest" or (action in ("step", "leap") and parameters[-1] == 1):
            return self.moment.rewound or None
        return (bool(self.speed) or None) if action == "speed" else super().check_action(action, parameters)

    def action_latest(self) -> None:
        self._hold_at(None)

    def action_step(self, unit: str, direction: int) -> None:
        seq = self._stepped(unit, direction)
        if seq is None and direction < 0:
            self.flash(f"There is no earlier {unit}.", WARN)
        else:
            self._hold_at(seq)

    def action_leap(self, direction: int) -> None:
        self._hold_at(self._leapt(direction))

    def _stepped(self, unit: str, direction: int) -> int | None:
        moment = self.moment
        if unit in _UNITS:
            return moment.adjacent(_UNITS[unit], direction)
        seq = moment.shifted(moment.goal, direction)
        return None if seq == moment.goal else seq

    def _leapt(self, direction: int) -> int:
        moment = self.moment
        return moment.shifted(moment.goal, direction * max(1, len(moment.events.seqs) // 10))

    def idle(self) -> None:
        """Prefetch where the next key may lead, unless the run's end is moving away."""
        super().idle()
        if self.moment.rewound or not self.moment.live:
            back = [self._stepped(unit, -1) for unit in ("event", *_UNITS)]
            self.moment.prefetch(filter(None, [*back, self._leapt(-1), self._leapt(1)]))

    def action_go_to(self) -> None:
        def go(typed: str) -> None:
            seq = whole_number(typed)
            if seq is None or not first <= seq <= last:
                raise InputError(f"Type a number from {first} to {last}.")
            self._hold_at(seq)

        first, last = self.moment.first, self.moment.last
        ask(self, "Go to an event", go, words=f"This run's events are {first} to {last}.")

    def _hold_at(self, seq: int | None) -> None:
        self.speed = 0
        self.travel(seq)

    def action_play(self) -> None:
        """At first, at a speed that shows the whole run in about half a minute."""
        moment = self.moment
        self.speed = 0 if self.speed else min(SPEEDS, key=lambda each: abs(each - len(moment.events.seqs) / 30))
        self._played_at = time.monotonic()
        self.travel(moment.target or moment.first)

    def action_speed(self, direction: int) -> None:
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + direction, len(SPEEDS) - 1))]
        self.redraw()

    def step(self) -> None:
        super().step()
        self._played_at = max(self._played_at, time.monotonic() - 2)
        if steps := int((time.monotonic() - self._played_at) * self.speed):
            self._played_at += steps / self.speed
            self.moment.go(self.moment.shifted(self.moment.goal, steps))
            self.speed *= self.moment.rewound
