"""Read a repository as a task. Nothing of it is run or imported."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ....eventlog.events.task import Task
from ....paths import expanded
from ...errors import InputError, unknown
from ...programs import bundle
from ...programs.languages import language_of
from ..contract import LoadedTask
from ..folder import MAX_TEXT_BYTES, Folder, list_folder
from ..live import with_allowed
from ..recording import Recording
from ..spec import parse_spec
from .context import describe, named_files
from .spec import FORMAT, RepositorySpec
from .targets import editable_text, group_targets

MAX_CONTEXT_BYTES = 64 << 20
"""Of source that is searched for callers and tests."""

_DIRECTIONS = {"min": "minimize", "max": "maximize"}


def load_repository(path: Path, given: Mapping[str, Any], allow_read: Iterable[str] = ()) -> LoadedTask:
    """`given` has the settings of `RepositorySpec`, with `metric` as `NAME:min` or `NAME:max`."""
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. Give the repository's folder, and the file with --edit.")
    try:
        loaded = with_allowed(_load(list_folder(path), given), allow_read)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    # Through JSON and back, so that the task equals what the log will return.
    task = msgspec.json.decode(msgspec.json.encode(loaded.task), type=Task)
    return LoadedTask(task, loaded.contents, loaded.settings, loaded.notes)


def reload_repository(task: Task, changes: Mapping[str, Any], allow_read: Iterable[str]) -> LoadedTask | None:
    if not Path(task.source).is_dir():
        return None
    loaded = load_repository(Path(task.source), {**task.spec.get("overrides", {}), **changes}, allow_read)
    if loaded.task.initial != task.initial:
        raise InputError(
            f"The code under edit ({', '.join(loaded.task.spec['programs'])}) has changed since this run began. "
            "Start a new run on it."
        )
    return loaded


def _load(folder: Folder, given: Mapping[str, Any]) -> LoadedTask:
    spec = parse_spec(RepositorySpec, {}, {**given, **_metric(str(given.get("metric") or ""))}, "optimize")
    if not spec.bench.strip():
        raise InputError('Say what to measure, as with --bench "python bench.py".')
    if spec.holdout and spec.holdout.split() == spec.bench.split():
        raise InputError("--holdout must run other inputs than --bench does.")
    if not spec.metric and spec.direction != "maximize":
        raise InputError("A speed-up is maximized. For another score, use --metric NAME:min.")
    spec = replace(spec, targets=tuple(_tidy_target(folder, target) for target in spec.targets))
    targets = group_targets(spec.targets)
    originals = {file: (folder.root / file).read_bytes() for file in targets}
    texts = {file: editable_text(file, originals[file], names) for file, names in targets.items()}
    sources = _sources(folder)
    held_out = named_files(spec.holdout, folder.sizes) - _beside(spec.holdout, targets, folder)
    hidden = _hidden(spec, held_out, sources)
    recording = Recording(folder)
    recording.record(store=targets, private=hidden)
    for file, text in texts.items():
        recording.check_program(text, file)
    shown = {name: content for name, content in sources.items() if name not in held_out} | originals
    program = next(iter(targets), "")
    task = Task(
        name=folder.root.name or FORMAT,
        format=FORMAT,
        fingerprint="",
        description=describe(spec, targets, shown),
        direction=spec.direction,
        max_score=spec.max_score,
        baseline=None if spec.metric else 1.0,
        language=language_of(program),
        program=program or "program.py",
        initial=recording.put_program(bundle.join(texts)) if targets else None,
        noisy=spec.noisy or not spec.metric,
        spec={"programs": list(targets), "hidden": sorted(hidden), "overrides": {**given, "targets": spec.targets}},
    )
    if targets and not spec.test:
        holds = "nothing holds" if spec.metric else "only the benchmark's inputs hold"
        recording.notes.append(f"Without --test, {holds} a candidate to the original's behaviour.")
    return recording.finish(task, spec)


def _metric(given: str) -> dict[str, str]:
    name, _, direction = given.strip().rpartition(":")
    if not given:
        return {}
    if not re.fullmatch(r"[^\s=]+", name) or direction.lower()[:3] not in _DIRECTIONS:
        raise InputError(f"--metric takes NAME:min or NAME:max, such as loss:min, and not '{given}'.")
    return {"metric": name, "direction": _DIRECTIONS[direction.lower()[:3]]}


def _tidy_target(folder: Folder, typed: str) -> str:
    """A file is relative to the repository, or else as the shell completed it. A link stands for its target."""
    file, separator, name = (part.strip() for part in typed.partition("::"))
    path = expanded(file.replace("\\", "/"))
    found = next((each for each in (folder.root / path, path) if os.path.isfile(each)), None)  # noqa: PTH113 - It never raises.
    if found is None:
        if (folder.root / path).is_dir():
            raise InputError(f"--edit takes a file, and '{file}' is a folder. Give --edit once for each file.")
        if re.fullmatch(r".+\.py:[\w.]+", file):
            raise InputError(f"Put two colons before the name: --edit {file.replace(':', '::')}")
        raise InputError(f"--edit, in {folder.root}: {unknown('file', file, [*_code_files(folder)][:5000])}")
    if not found.resolve().is_relative_to(folder.root):
        raise InputError(f"--edit {file} is outside {folder.root}. Give the folder that holds it as DIR.")
    file = folder.add(found.resolve().relative_to(folder.root).as_posix(), "file to edit")
    if folder.sizes[file] > MAX_TEXT_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB for a file to edit.")
    if separator and not name:
        raise InputError(f"A name must follow the colons in --edit {typed}. For the whole file, leave them out.")
    return file + separator + name.replace("::", ".").removesuffix("()")


def _code_files(folder: Folder) -> list[str]:
    return [name for name in folder.sizes if language_of(name) != "text" and name not in folder.private]


def _sources(folder: Folder) -> dict[str, bytes]:
    sources, room = {}, MAX_CONTEXT_BYTES
    for name in sorted(_code_files(folder), key=lambda name: (name.count("/"), name)):
        if folder.sizes[name] <= min(room, MAX_TEXT_BYTES):
            sources[name] = (folder.root / name).read_bytes()
            room -= folder.sizes[name]
    return sources


def _beside(command: str, targets: Mapping[str, Any], folder: Folder) -> set[str]:
    """The targets, and the folders around them that a command names, as in `PYTHONPATH=src`."""
    words = [word for word in re.findall(r"[\w./-]+", command) if named_files(word, targets)]
    return named_files(" ".join(words), folder.sizes) | {*targets}


def _hidden(spec: RepositorySpec, held_out: set[str], sources: Mapping[str, bytes]) -> set[str]:
    """The holdout's files that no other command names, and no other code imports."""
    own = held_out - named_files(f"{spec.build} {spec.test} {spec.bench}", held_out)
    others = [content for name, content in sources.items() if name not in own] if own else []
    imported = {
        word
        for content in others
        for line in re.findall(rb"^[ \t]*(?:from|import) .*", content, re.M)
        for word in re.findall(rb"\w+", line)
    }
    return {name for name in own if not (name.endswith(".py") and Path(name).stem.encode() in imported)}
