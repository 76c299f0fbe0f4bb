"""Events as rows: decoding and the hash chain."""

import hashlib
from collections.abc import Callable
from functools import cache

import msgspec

from .errors import LogError
from .events import EVENT_TYPES, Event

LATEST_TIME = 2e11
"""In the year 8307. No event is later, so every time can be shown as a date."""
UNREADABLE = (msgspec.DecodeError, RecursionError, TypeError, UnicodeError)
"""What decoding a damaged row can raise."""


class Record(msgspec.Struct, frozen=True, gc=False):
    """An event with its place in the log."""

    seq: int
    time: float
    event: Event


class Row(msgspec.Struct, frozen=True):
    """A row of `events`, less its hash. `candidate`, `call` and `score` repeat the data, for indexes."""

    seq: int
    run: str
    time: float
    type: str
    version: int
    data: str
    candidate: int | None
    call: int | None
    score: float | None
    origin: int | None

    def chained_to(self, previous: str) -> str:
        return hashlib.sha256(ascii((previous, *msgspec.structs.astuple(self))).encode()).hexdigest()[:32]


ROW_COLUMNS = ", ".join(Row.__struct_fields__)


@cache
def decoder(type_: str, version: int) -> Callable[[str], Event]:
    kind = EVENT_TYPES.get(type_)
    if kind is None or version != kind.version:
        raise LogError(
            f"The log holds an unknown event ({type_!s:.60} version {version!s:.20}). If it is from a newer evolog,"
            " upgrade. `evolog verify` tells whether the log is damaged instead."
        )
    return msgspec.json.Decoder(kind).decode
