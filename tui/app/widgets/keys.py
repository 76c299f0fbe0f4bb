"""Key bindings that the footer, the help and the palette can all describe."""

from dataclasses import dataclass, field

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import key_to_character
from textual.screen import Screen

GROUPS = ("Here", "Candidate", "Steer", "Time travel", "Screens", "Ask the log", "Move")
_NAMES = {
    "escape": "esc",
    "pageup": "pgup",
    "pagedown": "pgdn",
    "slash": "/",
    "plus": "+",
    "minus": "-",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
}


def key(keys: str, action: str, label: str, meaning: str, *, show: bool = True, group: str = "") -> Binding:
    """`label` is a word for the footer, and `meaning` a phrase for the help. Commas part several `keys`."""
    return Binding(keys, action, label, show=show, tooltip=meaning, group=Binding.Group(group) if group else None)


def key_name(name: str) -> str:
    character = key_to_character(name)
    return _NAMES.get(name) or (character if character and character.isprintable() and character != " " else name)


@dataclass
class Action:
    """An action, with all its keys."""

    owner: DOMNode
    binding: Binding
    enabled: bool
    keys: list[str] = field(default_factory=list)

    @property
    def group(self) -> str:
        return self.binding.group.description if self.binding.group else "Here"


def actions(screen: Screen[None]) -> list[Action]:
    """The screen's own first, then by group. An action whose `check_action` gives None is there, but not enabled."""
    found: dict[tuple[int, str], Action] = {}
    for owner, binding, enabled, _ in screen.active_bindings.values():
        if binding.tooltip:
            action = found.setdefault((id(owner), binding.action), Action(owner, binding, enabled))
            action.keys.append(key_name(binding.key))
    return sorted(found.values(), key=lambda each: GROUPS.index(each.group))
