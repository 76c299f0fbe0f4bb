"""Record a project: small files whole, the others by their hashes, and a fingerprint of what decides scores."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from ...eventlog.events.base import TextId
from ...eventlog.events.task import DataFile, Task
from ...eventlog.texts import text_id
from ..errors import InputError
from ..models.secrets import redact
from ..programs.languages import LANGUAGES
from ..programs.regions import RegionError, marked_regions, split_lines
from .contract import LoadedTask
from .exclusions import LOG, OUTPUT, holds_key, may_hold_secret
from .folder import IGNORE_FILE, MAX_FILES, MAX_TEXT_BYTES, Folder
from .imports import strings_in, with_local_imports
from .spec import Spec

MAX_STORED_BYTES = 8 << 20
MAX_COPIED_BYTES = 256 << 20
MAX_COPIED_FILES = 20_000

_NOT_FOR_SCORING = re.compile(rf"readme(\.\w+)?|description\.(md|txt)|\.gitignore|{re.escape(IGNORE_FILE)}", re.I)
_LIKE_A_MARKER = re.compile(r"EVOLVE[\W_]{0,3}(BLOCK[\W_]{0,3})?(START|BEGIN)\b", re.I)


class Recording:
    """Collects what a task refers to. No file is ever altered."""

    def __init__(self, folder: Folder, is_temporary: bool = False) -> None:
        self.folder = folder
        self.contents: dict[TextId, bytes] = {}
        self.files: dict[str, TextId] = {}
        self.notes: list[str] = []
        self.identities: dict[str, str] = {}
        """What stands for a file in the fingerprint, where its hash does not. Nothing, if it decides no score."""
        self._is_temporary = is_temporary  # Then nothing can be held by reference.
        self._data: dict[str, DataFile] = {}
        self._executables: list[str] = []
        self._code: list[str] = []

    def put(self, text: str) -> TextId:
        """Store a text for prompts."""
        return self._put(redact(text).encode())

    def put_program(self, code: str, name: str = "") -> TextId:
        """With a `name`, the program is checked first."""
        if name:
            self.check_program(code, name)
        return self._put(code.encode())

    def check_program(self, code: str, name: str) -> None:
        try:
            regions = marked_regions(split_lines(code))
        except RegionError as error:
            raise InputError(f"{name}: {error}") from None
        if not regions and (mistyped := _LIKE_A_MARKER.search(code)):
            self.notes.append(
                f"All of {name} may change: its '{mistyped[0]}' is no marker. "
                "Write EVOLVE-BLOCK-START and EVOLVE-BLOCK-END, each as a comment."
            )
        if holds_key(code):
            raise InputError(
                f"{name} holds what looks like a key, and a program goes into the log and to the model. "
                "Read the key from the environment instead, and pass it with --allow-env."
            )

    def include(self, name: str, content: bytes) -> None:
        """Record a file that lies outside the folder."""
        self.files[name] = self._put(content)

    def template_files(self) -> list[str]:
        return [name for name in self.folder.sizes if re.fullmatch(r"prompts/[^/]+\.md", name, re.I)]

    def templates(self) -> dict[str, TextId]:
        return {PurePosixPath(name).stem.lower(): self.put(self.folder.text(name)) for name in self.template_files()}

    def record(
        self,
        *,
        code: Iterable[str] = (),
        store: Collection[str] = (),
        unscored: Iterable[str] = (),
        private: Collection[str] = (),
    ) -> None:
        """Record the whole folder.

        `code` are the files that an evaluation starts from. Those in `store` must be kept in the log, those in
        `private` are not, and those in `unscored` take no part in the fingerprint.
        """
        folder, sizes = self.folder, self.folder.sizes
        code = set(code) & sizes.keys()
        self._code = with_local_imports(code, sizes, self._peek)
        self.identities |= dict.fromkeys([*unscored, *filter(_NOT_FOR_SCORING.fullmatch, sizes)], "")
        # An empty file gives nothing away, and may be about to fill with this run's own output.
        hidden = {name for name in folder.private if sizes[name]} - code | {*private}
        hidden |= too_large_to_copy(sizes) - {*self._code}  # One link can then stand for a whole folder.
        room = MAX_STORED_BYTES
        for name in sorted(sizes, key=lambda name: (Path(name).suffix.lower() not in LANGUAGES, sizes[name], name)):
            path = folder.root / name
            is_needed = name in store or self._is_temporary
            fits = name not in hidden and sizes[name] <= min(room, MAX_TEXT_BYTES)
            content = path.read_bytes() if is_needed or fits else b""
            if name in store and holds_key(content.decode(errors="replace")):
                raise InputError(f"{name} holds what looks like a key, and would go into the log. Take it out.")
            if is_needed or (fits and not may_hold_secret(name, content)):
                self.files[name] = self._put(content)
                room -= max(len(content), 1024)
            else:
                self._data[name] = DataFile(sha256(path), sizes[name])
            if name.endswith(".py") and without_crs(content) != content:  # Python reads both alike.
                self.identities.setdefault(name, text_id(without_crs(content)))
            if path.stat().st_mode & 0o100:
                self._executables.append(name)

    def finish(self, task: Task, spec: Spec) -> LoadedTask:
        """Fill in the task's files, settings and fingerprint."""
        settings = msgspec.to_builtins(spec)
        refuse_keys(settings)
        folder = self.folder
        task = replace(
            task,
            description=redact(task.description).strip(),
            source=str(folder.root),
            files=dict(sorted(self.files.items())),
            data=dict(sorted(self._data.items())),
            links=folder.links,
            executables=tuple(sorted(self._executables)),
            empty_folders=tuple(folder.empty_folders),
            spec={
                **task.spec,
                "settings": settings,
                "code": self._code,
                "identities": self.identities,
                "left_out": self._worth_naming(),
            },
        )
        task = replace(task, fingerprint=hash_of([identities(task), spec.scoring()]))
        return LoadedTask(task, {key: self.contents[key] for key in task.texts()}, notes=self.notes)

    def source(self) -> str:
        """The Python that an evaluation starts from or imports."""
        return "\n".join(map(self._peek, self._code))

    def _worth_naming(self) -> dict[str, str]:
        """What was left out, but for the logs and outputs of which the task's code says nothing."""
        quoted = {part for text in strings_in(self.source()) for part in text[1:-1].split("/")} - {"__pycache__"}
        return {
            name: reason
            for name, reason in self.folder.left_out.items()
            if PurePosixPath(name).name in quoted or not (reason in (LOG, OUTPUT) or IGNORE_FILE in reason)
        }

    def _peek(self, name: str) -> str:
        is_small = self.folder.sizes.get(name, MAX_TEXT_BYTES) < MAX_TEXT_BYTES
        return (self.folder.root / name).read_text(encoding="utf-8-sig", errors="replace") if is_small else ""

    def _put(self, raw: bytes) -> TextId:
        key = text_id(raw)
        self.contents[key] = raw
        return key


def too_large_to_copy(sizes: Mapping[str, int]) -> set[str]:
    """The files under the largest top-level names, until the rest is small enough."""
    weights: Counter[str] = Counter()
    for name, size in sizes.items():
        weights[name.partition("/")[0]] += max(size, MAX_COPIED_BYTES // MAX_COPIED_FILES)
    total, large = weights.total(), set()
    for top, weight in weights.most_common():
        if total > MAX_COPIED_BYTES:
            large.add(top)
            total -= weight
    return {name for name in sizes if name.partition("/")[0] in large}


def identities(task: Task) -> dict[str, str]:
    """A hash of each thing that decides the task's scores, by name."""
    data = {name: file.sha256[: len(text_id(""))] for name, file in task.data.items()}  # As if it were stored.
    everything = {**task.files, **data, **task.links, **task.allowed, **task.spec.get("identities", {})}
    return {name: identity for name, identity in everything.items() if identity}


def without_crs(content: bytes) -> bytes:
    """Text as saved on Windows, without its byte order mark and with Unix line ends."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def hash_of(value: Any) -> str:
    return text_id(json.dumps(value, sort_keys=True, default=str))


def refuse_keys(settings: Mapping[str, Any]) -> None:
    """Settings are recorded as they are, so none may hold a key."""
    for name, value in settings.items():
        if isinstance(value, dict):
            refuse_keys(value)
        elif holds_key(json.dumps({name: value}, default=str).replace('", "', '": "')):  # As in ["--token", "…"].
            raise InputError(
                f"The task's setting `{name}` holds what looks like a key, and settings go into the log. "
                "Read the key from the environment instead, and pass it with --allow-env."
            )


def sha256(path: Path) -> str:
    """One process reads an unchanged file once."""
    status = path.stat()
    return _sha256(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=MAX_FILES)
def _sha256(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
