"""Put the probes of `inside` into a job's files, and read what they found."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ....sandbox import File
from .style import margin, read_lines, write_lines
from .syntax import Source, definitions
from .targets import Targets

T = TypeVar("T")

FOLDER = ".evolog"
_PACKAGE = f"{FOLDER}/_evolog"
_IMPORT = (
    f"__import__('sys').path.append(__import__('os').environ.get('EVOLOG_DIR', '') + '/{FOLDER}'); "
    "from _evolog.probe import watch as _evolog_watch"
)
# Python calls these at moments of its own, or their results differ between equal programs.
_UNWATCHED = {"__new__", "__del__", "__hash__", "__sizeof__", "__init_subclass__", "__class_getitem__", "__set_name__"}
_UNWATCHED |= {"__getattr__", "__getattribute__", "__setattr__", "__getstate__", "__reduce__", "__reduce_ex__"}


class Probes:
    """For the Python among the targets."""

    def __init__(self, targets: Targets, originals: Mapping[str, bytes]) -> None:
        self.functions: dict[str, list[str]] = {}
        """The functions and methods that the targets cover, in each file."""
        classes: list[str] = []
        for file, names in targets.items():
            if source := parse(file, originals[file]):
                covered = [name for name in source.names() if not names or {name, name.partition(".")[0]} & {*names}]
                classes += (found := [name for name in covered if isinstance(source.find(name), ast.ClassDef)])
                self.functions[file] = [
                    name for name in covered if name not in found and name.rpartition(".")[2] not in _UNWATCHED
                ]
        whole = [file for file, names in targets.items() if not names]
        self._config = {"files": list(self.functions), "whole_files": whole, "edited_classes": classes}

    def attach(self, files: Mapping[str, bytes], **config: Any) -> dict[str, bytes]:
        """The edited files with a decorator above each target, and the probes beside them."""
        watched = {file: _decorated(file, files[file], names) for file, names in self.functions.items()}
        return {**files, **watched, **package(**self._config, **config)}


def parse(file: str, content: bytes) -> Source | None:
    """None unless it is Python that this interpreter understands."""
    with suppress(SyntaxError):
        return Source(read_lines(content)) if file.endswith(".py") else None
    return None


def package(**config: Any) -> dict[str, bytes]:
    return {**_sources(), f"{_PACKAGE}/config.json": json.dumps(config).encode()}


def findings(files: Mapping[str, File], kind: type[T]) -> Iterator[T]:
    """The records among the files that a job left. A process that was killed may have left half a line."""
    decoder = msgspec.json.Decoder(kind)
    for name, file in sorted(files.items()):
        for line in file.data.splitlines() if name.startswith(_PACKAGE) and name.endswith(".jsonl") else ():
            with suppress(msgspec.DecodeError):
                yield decoder.decode(line)


@cache
def _sources() -> dict[str, bytes]:
    return {f"{_PACKAGE}/{path.name}": path.read_bytes() for path in Path(__file__).with_name("inside").glob("*.py")}


def _decorated(file: str, content: bytes, names: list[str]) -> bytes:
    source = parse(file, content)
    starts = {name: source.span(found).start for name in names if (found := source.find(name))} if source else {}
    if not (source and starts):
        return content
    lines = list(source.lines)
    for name, start in sorted(starts.items(), key=lambda target: -target[1]):
        lines.insert(start, f"{margin(lines[start])}@_evolog_watch({name!a})")
    first = next(node for node in source.tree.body if any(definitions([node])))
    lines.insert(source.span(first).start, _IMPORT)
    return write_lines(content, lines)
