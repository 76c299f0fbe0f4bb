"""Saved folds, which make resuming and time travel quick. They are derived: without them every answer is the same."""

import gc
import hashlib
import zlib
from functools import cache
from pathlib import Path

import msgspec

from ..eventlog.reader import Log
from ..eventlog.writer import Writer
from .fold import Fold
from .policy import Policy
from .registry import BUILT_IN, Plugins, built_in, roles
from .state import State

FEWEST_EVENTS = 2000
SPACING = 20
"""A snapshot is due once the run has grown by a twentieth, so their cost per event stays level."""


class _Saved(msgspec.Struct):
    run: State
    policies: dict[str, bytes]
    outdated: bool


@cache
def _shape() -> str:
    """A snapshot is good only for the code that folded it."""
    engine = Path(__file__).parent
    sources = sorted([*engine.rglob("*.py"), *(engine.parent / "eventlog" / "events").glob("*.py")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


def is_due(fold: Fold) -> bool:
    run = fold.run
    share = 0 if run.status not in ("running", "paused") else run.events // SPACING
    return run.events - fold.saved_events >= max(FEWEST_EVENTS, share)


def save(log: Writer, fold: Fold) -> None:
    ours = {role for role, name in roles(fold.run.settings).items() if name in BUILT_IN}
    policies = {role: msgspec.msgpack.encode(fold.policies[role]) for role in ours}
    packed = msgspec.msgpack.encode(_Saved(fold.run, policies, fold.outdated), enc_hook=lambda texts: None)
    log.save_snapshot(fold.run.name, fold.run.seq, _shape(), zlib.compress(packed, 1))
    fold.saved_events = fold.run.events


def restore(log: Log, run: str, until: int, plugins: Plugins) -> Fold | None:
    """The latest saved fold at or before `until`. A plug-in's memory is not saved: it is folded from the start."""
    packed = None if plugins else log.snapshot(run, _shape(), until)
    if packed is None:
        return None
    collecting = gc.isenabled()
    gc.disable()  # A snapshot holds no garbage, and looking for some would take longer than reading it.
    try:
        saved = msgspec.msgpack.decode(zlib.decompress(packed), type=_Saved, dec_hook=lambda *_: log.texts)
        policies = {
            role: msgspec.msgpack.decode(saved.policies[role], type=built_in(name)) if name in BUILT_IN else Policy()
            for role, name in roles(saved.run.settings).items()
        }
    except (msgspec.DecodeError, zlib.error):
        return None
    finally:
        if collecting:
            gc.enable()
    fold = Fold(saved.run, policies, plugins, saved.outdated)
    fold.saved_events = saved.run.events
    return fold
