"""The step of each kind of event. A step names its kind in the annotation of `event`."""

from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from ....eventlog.events import Event
from ..state import State

_Step = TypeVar("_Step", bound=Callable[[State, Any], None])
STEPS: dict[type[Event], Callable[[State, Any], None]] = {}


def step(function: _Step) -> _Step:
    STEPS[get_type_hints(function)["event"]] = function
    return function
