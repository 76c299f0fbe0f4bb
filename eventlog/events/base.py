"""What every event has in common."""

import re
from collections.abc import Iterable
from typing import ClassVar, NewType

import msgspec

TextId = NewType("TextId", str)
"""The content hash under which a program, prompt, reply or file is stored once."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A value inside an event. It is plain data, so the garbage collector need not look at it."""


class Event(Part, frozen=True):
    """Something that happened in a run. Its `type` in the log is its class name in snake case."""

    type: ClassVar[str]
    version: ClassVar[int] = 1
    decision: ClassVar[bool] = False
    """True if it follows from the events before it, so that `replay --check` can derive it again."""

    def __init_subclass__(cls) -> None:
        cls.type = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        EVENT_TYPES[cls.type] = cls

    def texts(self) -> Iterable[TextId | None]:
        """The stored texts that this event refers to. Only these are written with it."""
        return ()


EVENT_TYPES: dict[str, type[Event]] = {}
