"""Where one job works."""

from __future__ import annotations

from typing import NamedTuple

from . import scratch
from .copies import WorkingCopy


class Workspace(NamedTuple):
    scratch: str  # HOME and TMPDIR
    root: str  # where the job's files go: its copy of the project, or else the scratch folder
    copy: WorkingCopy | None
    storage: str  # holds the scratch folder and any other temporary one
    server: tuple[str, int] | None = None  # the one address that the job may connect to

    def size(self, limit: int) -> int:
        return scratch.size(self.storage, limit) + (self.copy.growth(limit) if self.copy else 0)
