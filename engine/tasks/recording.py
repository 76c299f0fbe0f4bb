"""Turn a folder's files into the texts, references and fingerprint of a recorded task."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...eventlog.events.base import TextId
from ...eventlog.events.task import DataFile, Task
from ...eventlog.texts import text_id
from ..errors import InputError
from ..models.secrets import REDACTED, redact
from ..programs.languages import LANGUAGES
from ..programs.regions import RegionError, marked_regions, split_lines
from .contract import LoadedTask
from .folder import MAX_FILES, MAX_TEXT_BYTES, Folder
from .usage import used_files

MAX_STORED_BYTES = 8 << 20
MAX_UNUSED_BYTES = 1 << 20

_MISSED_IN_NOTES = 8
_BOM = b"\xef\xbb\xbf"
_CONFIGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".env"}
# Line ends carry no meaning in these. Other files, such as a corpus to compress, are stored byte for byte.
_PLAIN_TEXT = {*LANGUAGES, *_CONFIGS, ".md", ".json", ".csv", ".tsv", ".jsonl", ".in", ".ans"}
_KEY_IN_CONFIG = re.compile(
    r"""(?i)((?:api[_-]?key|secret|password|(?:access|auth|api)[_-]?token)["']?[ \t]*[:=][ \t]*+)"""
    r"""(?!\S{0,100}\.\.\.|\W?your)"""  # a placeholder
    r"""(?:"(?!\$)[^"\n]{8,}"|'(?!\$)[^'\n]{8,}'|(?![$"'])[^\s,#}]{8,})"""
)
_LIKE_A_MARKER = re.compile(r"EVOLVE[\W_]{0,3}(BLOCK[\W_]{0,3})?(START|BEGIN)\b", re.I)


class Digest(NamedTuple):
    exact: str
    as_text: str
    """The same whatever the line ends and byte order mark."""


class Recording:
    """Collects what a task refers to."""

    def __init__(self, folder: Folder, is_lasting: bool = True) -> None:
        self.folder = folder
        self._is_lasting = is_lasting  # If not, nothing can be held by reference.
        self.contents: dict[TextId, bytes] = {}
        self.files: dict[str, TextId] = {}
        self.data: dict[str, DataFile] = {}
        self.notes: list[str] = []
        self._identities: dict[str, str] = {}

    def clean(self, text: str) -> str:
        return redact(text).strip()

    def put(self, text: str) -> TextId:
        return self._put(redact(text).encode())

    def put_program(self, code: str, name: str) -> TextId:
        try:
            regions = marked_regions(split_lines(code))
        except RegionError as error:
            raise InputError(f"{name}: {error}") from None
        if not regions and (mistyped := _LIKE_A_MARKER.search(code)):
            self.notes.append(
                f"All of {name} may change: its '{mistyped[0]}' is no marker. "
                "Write EVOLVE-BLOCK-START and EVOLVE-BLOCK-END, each as a comment on a line of its own."
            )
        return self.put(code)

    def templates(self) -> dict[str, TextId]:
        names = [name for name in self.folder.sizes if re.fullmatch(r"prompts/[^/]+\.md", name, re.I)]
        return {PurePosixPath(name).stem.lower(): self.put(self.folder.text(name)) for name in names}

    def record(
        self,
        scoring: Iterable[str],
        *,
        programs: Iterable[str] = (),
        unscored: Collection[str] = (),
        by_reference: Collection[str] = (),
    ) -> None:
        """Record the folder. `scoring` files, and the files that they or the `programs` name, decide scores."""
        sizes, scoring, programs = self.folder.sizes, set(scoring), set(programs)
        wanted = (sizes.keys() | self.folder.left_out.keys()) - set(unscored)
        used = used_files(wanted, scoring | programs, lambda name: self._peek(name, by_reference))
        for name in sorted(used - sizes.keys())[:_MISSED_IN_NOTES]:
            self.notes.append(
                f"{name} {self.folder.left_out[name]}, so the task cannot see it. If it should, "
                "keep it in the task's folder and name it with `--set task.data=NAME`."
            )
        used &= sizes.keys()
        large = self._too_large(used - set(by_reference)) | set(by_reference)
        for name in sorted(used | large | self._spare(sizes.keys() - used - large - self.folder.on_demand)):
            try:
                identity = self._refer(name) if name in large and self._is_lasting else self._store(name)
            except OSError as error:
                raise InputError(f"Cannot read {self.folder.root / name}: {error.strerror}.") from None
            if name in scoring or (name in used and name not in programs):
                self._identities[name] = identity

    def fingerprint(self, settings: dict[str, Any]) -> str:
        """A hash of the files that decide scores, and of the settings that do."""
        return text_id(json.dumps([self._identities, settings], sort_keys=True, default=str))

    def include(self, name: str, text: str) -> None:
        """Record a file that lies outside the folder."""
        self.files[name] = self._identities[name] = self.put(text)

    def code(self) -> list[str]:
        """The Python files that take part in scoring."""
        return [name for name in self._identities if name.endswith(".py")]

    def loaded(self, task: Task) -> LoadedTask:
        keys = [task.initial, *task.files.values(), *task.templates.values()]
        return LoadedTask(task, {key: self.contents[key] for key in keys if key}, notes=self.notes)

    def _too_large(self, names: set[str]) -> set[str]:
        """Each large file, then the largest folders until the rest fits in the log."""
        sizes = self.folder.sizes
        data = {name for name in names if PurePosixPath(name).suffix.lower() not in LANGUAGES}
        large = {name for name in names if sizes[name] > MAX_TEXT_BYTES}
        room = MAX_STORED_BYTES - sum(sizes[name] for name in names - large)
        groups: Counter[str] = Counter()
        for name in sorted(data - large):
            groups[name.split("/")[0]] += sizes[name]
        moved = set()
        for group, size in groups.most_common():
            if room < 0:
                moved.add(group)
                room += size
        return large | {name for name in data if name.split("/")[0] in moved}

    def _spare(self, unused: set[str]) -> set[str]:
        """The smallest files that nothing names, in case a name is worked out at run time."""
        room, kept = MAX_UNUSED_BYTES, set()
        for name in sorted(unused, key=lambda name: (self.folder.sizes[name], name)):
            room -= max(self.folder.sizes[name], 1024)
            if room >= 0:
                kept.add(name)
        return kept

    def _peek(self, name: str, by_reference: Collection[str]) -> str:
        if name in by_reference or self.folder.sizes.get(name, MAX_TEXT_BYTES) >= MAX_TEXT_BYTES:
            return ""
        return (self.folder.root / name).read_text(encoding="utf-8-sig", errors="replace")

    def _store(self, name: str) -> str:
        raw = (self.folder.root / name).read_bytes()
        suffix = PurePosixPath(name).suffix.lower()
        if suffix in _PLAIN_TEXT and b"\0" not in raw:
            raw = raw.removeprefix(_BOM).replace(b"\r\n", b"\n")
        if b"\0" not in raw:
            text = redact(raw.decode(errors="surrogateescape"))
            if suffix in _CONFIGS or re.search(r"(config|settings|credentials|secrets)[^/]*\.json$", name, re.I):
                text = _KEY_IN_CONFIG.sub(rf'\1"{REDACTED}"', text)
            if (redacted := text.encode(errors="surrogateescape")) != raw:
                self.notes.append(f"{name} holds what looks like a key. The log and the task get a copy without it.")
                raw = redacted
        self.files[name] = self._put(raw)
        return hashlib.sha256(raw if b"\0" in raw else raw.removeprefix(_BOM).replace(b"\r", b"")).hexdigest()

    def _refer(self, name: str) -> str:
        hashes = digest(self.folder.root / name)
        self.data[name] = DataFile(sha256=hashes.exact, size=self.folder.sizes[name])
        return hashes.as_text

    def _put(self, raw: bytes) -> TextId:
        key = text_id(raw)
        self.contents[key] = raw
        return key


def digest(path: Path) -> Digest:
    """Hashes of a file of any size. One process reads an unchanged file once."""
    status = path.stat()
    return _digest(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=MAX_FILES)
def _digest(path: Path, _size: int, _changed: int) -> Digest:
    exact, as_text = hashlib.sha256(), hashlib.sha256()
    with path.open("rb") as file:
        is_text = b"\0" not in file.peek() and path.suffix.lower() in {*_PLAIN_TEXT, ".txt"}
        if is_text and file.peek().startswith(_BOM):
            exact.update(file.read(len(_BOM)))
        while chunk := file.read(1 << 20):
            exact.update(chunk)
            if is_text:
                as_text.update(chunk.replace(b"\r", b""))
    return Digest(exact.hexdigest(), (as_text if is_text else exact).hexdigest())
