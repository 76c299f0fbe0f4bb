"""A migration as it is recorded."""

from collections.abc import Sequence

import msgspec

from ....eventlog.events import PolicyChanged


class Move(msgspec.Struct, frozen=True):
    source: int = msgspec.field(name="from")
    target: int = msgspec.field(name="to")
    candidates: list[int] = []


def migration(policy: str, reason: str, moves: Sequence[Move]) -> PolicyChanged:
    return PolicyChanged(policy, "migration", reason, {"moves": msgspec.to_builtins(list(moves))})


def moves_of(change: PolicyChanged, islands: int) -> list[Move]:
    """Those between islands that exist."""
    moves = msgspec.convert(change.detail.get("moves", []), list[Move])
    return [move for move in moves if max(move.source, move.target) < islands]
