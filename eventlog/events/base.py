"""What every event has in common."""

import re
from functools import cache
from typing import Any, ClassVar, NewType, get_args

import msgspec

TextId = NewType("TextId", str)
"""The content hash under which a program, prompt, reply or file is stored once."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A value inside an event. It is plain data, so the garbage collector need not look at it."""

    def texts(self) -> list[TextId]:
        """The stored texts that it refers to: each `TextId` in its fields. Only these are written with an event."""
        keys: list[TextId] = []
        for name, holds_ids in _text_fields(type(self)):
            value = getattr(self, name)
            for each in value.values() if type(value) is dict else value if type(value) in (tuple, list) else (value,):
                if isinstance(each, Part):
                    keys += each.texts()
                elif holds_ids and each:
                    keys.append(each)
        return keys


class Event(Part, frozen=True):
    """Something that happened in a run. Its `type` in the log is its class name in snake case."""

    type: ClassVar[str]
    version: ClassVar[int] = 1
    decision: ClassVar[bool] = False
    """True if it follows from the events before it, so that `replay --check` can derive it again."""

    def __init_subclass__(cls) -> None:
        cls.type = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        EVENT_TYPES[cls.type] = cls


EVENT_TYPES: dict[str, type[Event]] = {}


@cache
def _text_fields(kind: type[Part]) -> list[tuple[str, bool]]:
    """The fields that lead to a text, and whether each holds ids itself, or only parts that do."""
    found = []
    for field in msgspec.structs.fields(kind):
        types = _types_in(field.type)
        parts = [each for each in types if isinstance(each, type) and issubclass(each, Part)]
        if TextId in types or any(map(_text_fields, parts)):
            found.append((field.name, TextId in types))
    return found


def _types_in(hint: Any) -> list[Any]:
    return [each for argument in get_args(hint) for each in _types_in(argument)] or [hint]
