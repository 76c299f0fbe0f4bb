"""Read a task from a folder, whatever its format. Nothing of the task is run or imported."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ...eventlog.events.task import Task
from ...paths import expanded
from ..errors import InputError, unknown
from .bundled import bundled_tasks, load_bundled
from .contract import LoadedTask
from .folder import Folder, list_folder
from .formats.foreign import Parts
from .formats.frontier import is_frontier, load_frontier
from .formats.native import load_native
from .formats.openevolve import load_openevolve
from .formats.shinka import is_shinka_evaluator, load_shinka
from .live import with_allowed
from .recording import Recording, refuse_keys
from .repository.loading import reload_repository

__all__ = ["bundled_tasks", "load_task", "reload_task"]

_PROGRAMS = ("initial_program.py", "initial_program.*", "initial.*", "init_program.*", "initial_*.*")
_EVALUATORS = ("evaluator.py", "evaluator/evaluator.py", "evaluate.py", "evaluator*.py", "eval.py")
_DESCRIBED_BY = {"native": "`description` in task.toml", "shinka": "`task_sys_msg` in its config"}


def load_task(
    source: str,
    evaluator: Path | None = None,
    config: Path | None = None,
    overrides: Mapping[str, Any] = {},
    python: str | None = None,
    allow_read: Iterable[str] = (),
) -> LoadedTask:
    """`source` is a folder or a bundled task's name. With `evaluator`, a file or a task, it is the program.

    `python` is the task's interpreter, whose packages a description may list.
    """
    changes = _task_keys(overrides)
    refuse_keys(changes)
    try:
        program = _existing(Path(source)) if evaluator else None
        config = config and _existing(config)
        home = _locate(str(evaluator or source), is_evaluator=bool(evaluator))
        if isinstance(home, Path):
            loaded = _load(home, program, config, changes, python)
        else:
            _refuse_config(config, home)
            loaded = load_bundled(home, program, changes, python)
        paths = {"source": program or home, "evaluator": evaluator and home, "config": config, "python": python}
        origin = {key: str(path) for key, path in paths.items() if path}
        spec = loaded.task.spec | {"overrides": changes, "origin": origin}
        bundled = {"name": home, "source": home} if isinstance(home, str) else {}
        task = msgspec.structs.replace(loaded.task, spec=spec, **bundled)
        loaded = with_allowed(replace(loaded, task=task), allow_read)
        # Through JSON and back, so that the task equals what the log will return.
        recorded = msgspec.json.encode(loaded.task)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except UnicodeEncodeError as error:
        around = error.object[max(0, error.start - 30) : error.end + 30]
        raise InputError(f"A name or a setting of the task is not Unicode text: {around!a}. Change it.") from None
    if not task.description:
        key = _DESCRIBED_BY.get(task.format, "`prompt.system_message` in its config")
        loaded.notes.append(f"The task has no description, so a model is not told what to aim for. Set {key}.")
    return replace(loaded, task=msgspec.json.decode(recorded, type=Task))


def reload_task(task: Task, overrides: Mapping[str, Any] = {}, allow_read: Iterable[str] = ()) -> LoadedTask | None:
    """Read a task again from where it came from. None if it is no longer there."""
    if task.format == "repository":
        return reload_repository(task, _task_keys(overrides), allow_read)
    origin = {key: str(value) for key, value in task.spec.get("origin", {}).items()}
    places = {origin.get(key) for key in ("source", "evaluator", "config")} - {*bundled_tasks()}
    if "source" not in origin or not all(Path(place).exists() for place in places if place):
        return None
    evaluator, config = (Path(origin[key]) if key in origin else None for key in ("evaluator", "config"))
    changes = task.spec.get("overrides", {}) | _task_keys(overrides)
    return load_task(origin["source"], evaluator, config, changes, origin.get("python"), allow_read)


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return path.resolve()


def _refuse_config(config: Path | None, task: str | Path) -> None:
    if config:
        raise InputError(f"--config is for OpenEvolve, SkyDiscover and ShinkaEvolve tasks, and {task} is none.")


def _task_keys(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix("task."): value for key, value in overrides.items()}


def _locate(given: str, is_evaluator: bool) -> Path | str:
    """A path, or the name of a bundled task. A task's folder of the same name wins."""
    path = expanded(given)
    if path.name == "task.toml" and path.is_file():
        return path.parent.resolve()
    is_task = any(any(path.glob(pattern)) for pattern in ("task.toml", *_EVALUATORS))
    if given.lower() in bundled_tasks() and not is_task:
        return given.lower()
    if path.is_dir() or (is_evaluator and path.is_file()):
        return path.resolve()
    if path.is_file():
        raise InputError(f"{given} is a file. Give its folder, or the program and then its evaluator.")
    if is_evaluator:
        raise InputError(f"There is no file {given}.")
    if "/" in given:
        raise InputError(f"There is no folder {given}. `evolog init {given}` starts a task there.")
    raise unknown("task", given, bundled_tasks())


def _load(
    home: Path, program: Path | None, config: Path | None, changes: dict[str, Any], python: str | None
) -> LoadedTask:
    if home.is_file():
        assert program
        # SkyDiscover keeps the evaluator in a folder of its own, beside the program.
        folder = list_folder(home.parent.parent if home.parent.parent == program.parent else home.parent)
        evaluator = folder.add(home.relative_to(folder.root).as_posix(), "evaluator")
        return _load_foreign(Parts(folder, program, evaluator, config), changes)
    folder = list_folder(home)
    is_native = folder.find("task.toml") or (home / "task.toml").is_file()
    if is_native or is_frontier(folder):
        _refuse_config(config, home)
    if is_native:
        return load_native(Recording(folder), program, changes, python)
    if is_frontier(folder):
        return load_frontier(folder, program, changes)
    return _load_foreign_folder(folder, program, config, changes)


def _load_foreign_folder(
    folder: Folder, program: Path | None, config: Path | None, changes: dict[str, Any]
) -> LoadedTask:
    evaluator, initial = folder.find(*_EVALUATORS), folder.find(*_PROGRAMS)
    if not evaluator:
        raise InputError(
            f"{folder.root} is not a task: it has no task.toml, evaluator.py, evaluate.py or statement.txt. "
            "`evolog init DIR` starts one."
        )
    evaluator = folder.add(evaluator, "evaluator")
    if not (program or initial) and (folder.root / "initial_program").is_dir():
        raise InputError(
            f"{folder.root / 'initial_program'} is a folder, and as in OpenEvolve a program is one file. Join its "
            "files into initial_program.txt, as the task's own launcher does and its evaluator expects."
        )
    # A config that holds a key is left out of the task's files, and is still read.
    beside = {name.lower(): name for name in (*folder.sizes, *folder.links, *folder.left_out)}
    usual = next((beside[name] for name in ("config.yaml", "config.yml", "shinka.yaml") if name in beside), None)
    if usual in folder.links and not config:
        folder.add(usual, "config")
    config = config or (folder.root / usual if usual else None)
    start = program or (folder.root / folder.add(initial, "program") if initial else None)
    loaded = _load_foreign(Parts(folder, start, evaluator, config, is_guessed=not program), changes)
    if loaded.task.initial is None:
        loaded.notes.append("There is no initial program, so the model writes the first one.")
    for role, patterns in (("program", () if program else _PROGRAMS), ("evaluator", _EVALUATORS)):
        if len(found := folder.find_all(*patterns)) > 1:
            loaded.notes.append(
                f"The {role} is {found[0]}, and not {found[1]}. To choose, give the program and then its evaluator."
            )
    others = [name for name in folder.sizes if name.endswith((".yaml", ".yml"))]
    if others and not config:
        loaded.notes.append(f"No config is in use. Choose one with --config: {', '.join(others[:8])}.")
    return loaded


def _load_foreign(parts: Parts, changes: dict[str, Any]) -> LoadedTask:
    if not parts.evaluator.endswith(".py"):
        raise InputError(f"The evaluator, {parts.evaluator}, must be a Python file. The program comes first.")
    is_shinka = is_shinka_evaluator(parts.folder.text(parts.evaluator))
    return (load_shinka if is_shinka else load_openevolve)(parts, changes)
