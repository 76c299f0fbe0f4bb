"""Keeping the head and tail of a job's output, without it passing through the keeper's heap."""

from __future__ import annotations

import mmap
import os

_CHUNK = 1 << 16


def private_buffer() -> mmap.mmap:
    """Memory that is gone once closed, so that no later job inherits what was in it."""
    return mmap.mmap(-1, _CHUNK, mmap.MAP_PRIVATE)


class Capture:
    """Drains a pipe into a file of at most `cap` bytes, whose second half is a ring."""

    def __init__(self, file: int, cap: int) -> None:
        self.pipe, self.job_end = os.pipe()
        self.total = 0
        self._file, self._cap = file, cap

    def pump(self, buffer: memoryview) -> bool:
        """Move what is waiting. False at the end of the stream."""
        position = _position(self.total, self._cap)
        count = os.readv(self.pipe, [buffer[: self._cap - position]])
        os.pwrite(self._file, buffer[:count], position)
        self.total += count
        return count > 0


def _position(total: int, cap: int) -> int:
    head = cap // 2
    return total if total < cap else head + (total - head) % (cap - head)


def head_and_tail(kept: bytes, total: int) -> tuple[bytes, bytes]:
    """Unroll the file of a capture that overflowed."""
    head, oldest = len(kept) // 2, _position(total, len(kept))
    return kept[:head], kept[oldest:] + kept[head:oldest]
