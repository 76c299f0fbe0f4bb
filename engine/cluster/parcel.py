"""A task's files on their way to a worker: the engine's `Parcel` and the worker's `Store`."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...eventlog import events as ev
from ..errors import SetupError
from ..tasks.folder import relative_name
from ..tasks.workspace import check_data, mode_for
from .wire import Chunk

BATCH_BYTES = 4 << 20


class Parcel:
    def __init__(self, task: ev.Task, read: Callable[[ev.TextId], bytes]) -> None:
        check_data(task, Path(task.source))
        contents = {key: read(key) for key in (task.initial, *task.files.values()) if key}
        self.texts = {key: hashlib.sha256(content).hexdigest() for key, content in contents.items()}
        self._sources: dict[str, bytes | Path] = {
            **{file.sha256: Path(task.source, name) for name, file in task.data.items()},
            **{self.texts[key]: content for key, content in contents.items()},
        }

    @property
    def hashes(self) -> list[str]:
        return list(self._sources)

    def batches(self, hashes: Iterable[str]) -> Iterator[list[Chunk]]:
        """Small files travel together, and a large one in parts."""
        batch: list[Chunk] = []
        room = BATCH_BYTES
        for sha256 in hashes:
            source, last = self._sources[sha256], False
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
                while not last:
                    part = file.read(room)
                    room -= len(part)
                    batch.append((sha256, part, last := room > 0))
                    if not room:
                        yield batch
                        batch, room = [], BATCH_BYTES
        if batch:
            yield batch


class Store:
    """Files by their SHA-256, which every run on a worker shares. `own` is a folder for this run alone."""

    def __init__(self, shared: Path, own: Path) -> None:
        self._shared, self._own = shared, own

    def lacking(self, hashes: Iterable[str]) -> list[str]:
        return [sha256 for sha256 in hashes if not (self._shared / sha256).exists()]

    def receive(self, batch: list[Chunk]) -> None:
        for sha256, part, last in batch:
            with (self._own / sha256).open("ab") as file:
                file.write(part)
            if last:
                self._keep(sha256)

    def read(self, sha256: str) -> bytes:
        return (self._shared / sha256).read_bytes()

    def lay_out(self, data: dict[str, ev.DataFile]) -> Path:
        """A folder that has these files under their names, at no cost in space."""
        source = self._own / "data"
        for name, file in data.items():
            path = source / relative_name(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(self._shared / file.sha256, path)
        return source

    def _keep(self, sha256: str) -> None:
        path = self._own / sha256
        with path.open("rb") as file:
            mode = mode_for(file.peek())
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise SetupError("A file of the task arrived changed. Was it edited during the run?")
        path.chmod(mode)
        path.replace(self._shared / sha256)
