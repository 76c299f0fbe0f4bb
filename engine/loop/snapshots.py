"""Saved folds, which make resuming and time travel quick. They are derived: without them every answer is the same.

Nearly all of a long run's state is its candidates. So a snapshot holds only those that have changed since the one
before, and the small rest of the fold whole. Snapshots can then lie close together, and all folds share one set of
candidates in memory.
"""

import gc
import hashlib
import sys
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...eventlog.reader import END, Log
from ...eventlog.writer import Writer
from ..policies.policy import Policy
from ..policies.registry import BUILT_IN, built_in, roles
from ..state.state import ROOT, Candidate, State
from .changes import Changes
from .fold import Fold
from .signatures import Signer

FEWEST_EVENTS = 400
BYTES_PER_EVENT = 64
"""Snapshots lie further apart where a policy's memory is large, so that their cost per event stays level."""


class _Rest(msgspec.Struct):
    """A fold, less its candidates and the indexes to them."""

    run: State
    policies: dict[str, bytes]
    outdated: bool


class _Snapshot(msgspec.Struct):
    after: int
    """The event of the snapshot before, without which this one is of no use."""
    seq: int
    events: int
    candidates: list[Candidate]
    programs: dict[str, int]
    improvements: tuple[int, list[int]]
    """How many of those before still stand, and the others."""
    rest: bytes
    size: int
    """Of the rest, before it was compressed."""


class _Checkpoint(msgspec.Struct):
    """A snapshot in memory, as the way back from the latest."""

    seq: int = 0
    events: int = 0
    candidates: int = 0
    programs: int = 0
    replaced: list[Candidate] = []
    """Candidates as they were at the checkpoint before."""
    improvements: tuple[int, Sequence[int]] = (0, ())
    rest: bytes = b""
    size: int = 0


class Snapshots:
    """One run's: those in the log up to `until`, and those taken since."""

    def __init__(self, log: Log, run: str, until: int = END) -> None:
        self.log, self.run = log, run
        self._checkpoints = [_Checkpoint()]
        self._candidates: list[Candidate] = []
        self._children: dict[int, list[int]] = {}
        self._programs: dict[str, int] = {}
        self._improvements: list[int] = []
        self._rankings: dict[str, array[int]] = {}
        """By the task's direction, which a new checker may turn."""
        self._changes = Changes()
        self._signer = Signer(run)
        with _without_gc(), suppress(msgspec.DecodeError):
            for head, signed in log.snapshots(run, _code_version(), until):
                packed = self._signer.verify(head, signed)
                snapshot = msgspec.msgpack.decode(packed, type=_Snapshot) if packed else None
                if snapshot is None or snapshot.after != self._checkpoints[-1].seq:
                    break
                self._add(snapshot)
        self._changes.since(self._candidates)

    def latest(self, until: int = END) -> int:
        """The event of the last snapshot at or before that one, or 0."""
        return self._checkpoints[self._place(until)].seq

    def restore(self, until: int = END) -> Fold | None:
        """The fold at that snapshot, for the caller to advance. It has no plug-in, whose memory is not saved."""
        place = self._place(until)
        if not place:
            return None
        with _without_gc(), suppress(msgspec.DecodeError):
            packed = zlib.decompress(self._checkpoints[place].rest)
            rest = msgspec.msgpack.decode(packed, type=_Rest, dec_hook=lambda *_: self.log.texts)
            self._rewind(rest.run, place)
            policies = {
                role: msgspec.msgpack.decode(rest.policies[role], type=built_in(name)) if name in BUILT_IN else Policy()
                for role, name in roles(rest.run.settings).items()
            }
            return Fold(rest.run, policies, {}, rest.outdated)
        return None

    def take(self, fold: Fold) -> _Snapshot | None:
        """Keep a snapshot in memory, if one is due."""
        run, last = fold.run, self._checkpoints[-1]
        apart = max(FEWEST_EVENTS, last.size // BYTES_PER_EVENT if run.going else 0)
        # While the initial program is alone, it and its digest may yet be replaced.
        if run.events < last.events + apart or len(run.candidates) < 2:
            return None
        try:
            packed = _rest_of(fold)
        except OverflowError:  # JSON, and so the log, holds integers of any size. MessagePack does not.
            return None
        programs = dict(reversed([*islice(reversed(run.programs.items()), len(run.programs) - last.programs)]))
        kept = len(self._improvements) if run.improvements[: len(self._improvements)] == self._improvements else 0
        snapshot = _Snapshot(
            after=last.seq,
            seq=run.seq,
            events=run.events,
            candidates=self._changes.since(run.candidates),
            programs=programs,
            improvements=(kept, run.improvements[kept:]),
            rest=zlib.compress(packed, 1),
            size=len(packed),
        )
        self._add(snapshot)
        self._rankings = {run.task.direction: array("q", run.ranking)}
        return snapshot

    def save(self, log: Writer, fold: Fold) -> None:
        """Write a snapshot, if one is due. Only the holder of the run may."""
        if snapshot := self.take(fold):
            ((head,),) = log.rows("SELECT hash FROM events WHERE seq = ?", (snapshot.seq,))
            with suppress(OverflowError):
                signed = self._signer.sign(head, msgspec.msgpack.encode(snapshot))
                log.save_snapshot(self.run, snapshot.after, snapshot.seq, _code_version(), signed)

    def _place(self, until: int) -> int:
        return max(0, bisect_right(self._checkpoints, until, key=attrgetter("seq")) - 1)

    def _add(self, snapshot: _Snapshot) -> None:
        candidates, replaced = self._candidates, []
        for each in snapshot.candidates:
            if each.id < len(candidates):
                replaced.append(candidates[each.id])
                candidates[each.id] = each
            else:
                candidates.append(each)
                self._children.setdefault(each.parents[0] if each.parents else ROOT, []).append(each.id)
        self._programs |= snapshot.programs
        kept, others = snapshot.improvements
        self._improvements[kept:] = others
        sizes = len(candidates), len(self._programs)
        self._checkpoints.append(
            _Checkpoint(
                snapshot.seq, snapshot.events, *sizes, replaced, snapshot.improvements, snapshot.rest, snapshot.size
            )
        )

    def _rewind(self, run: State, place: int) -> None:
        """Give the run its candidates and their indexes: the latest, less what came after that checkpoint."""
        checkpoint = self._checkpoints[place]
        count = checkpoint.candidates
        former = {each.id: each for later in self._checkpoints[:place:-1] for each in later.replaced if each.id < count}
        run.candidates = self._candidates[:count]
        for each in former.values():
            run.candidates[each.id] = each
        run.children = {
            parent: children[: bisect_left(children, count)]
            for parent, children in self._children.items()
            if children[0] < count
        }
        run.programs = _first(self._programs, checkpoint.programs)
        for kept, others in map(attrgetter("improvements"), self._checkpoints[: place + 1]):
            run.improvements[kept:] = others
        rescored = {each.id: each.score for each in former.values() if each.score != self._candidates[each.id].score}
        if any(score is not None for score in rescored.values()):
            run.ranking = run.ranked(run.candidates)
        else:
            run.ranking = [each for each in self._latest_ranking(run) if each < count and each not in rescored]

    def _latest_ranking(self, run: State) -> Sequence[int]:
        if run.task.direction not in self._rankings:
            self._rankings[run.task.direction] = array("q", run.ranked(self._candidates))
        return self._rankings[run.task.direction]


def _first(programs: dict[str, int], count: int) -> dict[str, int]:
    """Copying a dictionary whole is several times quicker than building one."""
    if 3 * count < 2 * len(programs):
        return dict(islice(programs.items(), count))
    first = programs.copy()
    for _ in range(len(programs) - count):
        first.popitem()
    return first


def _rest_of(fold: Fold) -> bytes:
    ours = [role for role, name in roles(fold.run.settings).items() if name in BUILT_IN]
    rest = _Rest(
        replace(fold.run, candidates=[], children={}, ranking=[], programs={}, improvements=[]),
        {role: msgspec.msgpack.encode(fold.policies[role]) for role in ours},
        fold.outdated,
    )
    return msgspec.msgpack.encode(rest, enc_hook=lambda texts: None)


@cache
def _code_version() -> str:
    """A snapshot is good only for the code that folded it, and its Python: `sum` rounds differently from 3.12 on."""
    engine = Path(__file__).parents[1]
    parts = (engine, engine.parent / "eventlog" / "events", engine.parent / "analysis")
    sources = sorted(source for part in parts for source in part.rglob("*.py"))
    code = b"".join(source.read_bytes() for source in sources)
    return hashlib.sha256(code + bytes(sys.version_info[:2])).hexdigest()[:16]


@contextmanager
def _without_gc() -> Iterator[None]:
    """A snapshot holds no garbage, and looking for some would take longer than reading it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
