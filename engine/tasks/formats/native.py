"""Read a native task: task.toml, a program and a checker."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ....eventlog.events.task import Task
from ....paths import expanded
from ...errors import InputError, unknown
from ...programs import bundle
from ...programs.languages import language_of
from ..contract import LoadedTask
from ..folder import Folder, read_text, require_plain_reach, tidy_name
from ..recording import Recording, refuse_keys
from ..spec import MAX_NESTING, Limits, parse_spec, places_of, require_plain
from ..timing.native import as_timed
from .descriptions import describe
from .native_spec import MAX_CASES, NativeSpec

# tomllib's time and memory grow with the square of a dotted key's length.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")


def load_native(
    recording: Recording, start: Path | None, overrides: Mapping[str, Any], python: str | None
) -> LoadedTask:
    """`start` is a program that takes the place of the task's own."""
    folder = recording.folder
    file = folder.find("task.toml") or folder.add("task.toml", "task file")
    where = str(folder.root / file)
    raw = _parse_toml(folder.text(file), where)
    name, text, settings = raw.pop("name", folder.root.name), raw.pop("description", ""), raw.pop("settings", {})
    if not (isinstance(name, str) and isinstance(text, str) and isinstance(settings, dict)):
        raise InputError(f"{where}: `name` and `description` must be text, and `settings` a table.")
    objectives = _objectives(raw.pop("objectives", {}), where)
    refuse_keys(settings)
    if raw.get("self_reported") and not folder.find("checker.py"):
        raw.setdefault("checker", "")
    spec = parse_spec(NativeSpec, raw, overrides, where, also=("name", "description", "settings", "objectives"))
    spec = replace(spec, program=tuple(dict.fromkeys(folder.add(program, "program") for program in spec.programs)))
    programs = {program: folder.text(program) for program in spec.programs}
    if start:
        programs[start.name if start.name in programs else spec.programs[0]] = read_text(start)
    loaded = record_native(recording, spec, programs, name, lambda spec: describe(text, spec, folder, python))
    loaded.settings.update(_flatten(settings))
    if objectives:
        loaded.settings["objectives"] = objectives
    if spec.self_reported:
        loaded.notes.append("Scores are self-reported: each is the candidate's own word, and no checker confirms it.")
    return loaded


def _objectives(table: Any, where: str) -> list[str]:
    ways = {name: str(way).lower() for name, way in table.items()} if isinstance(table, dict) else {"": ""}
    if not all(re.fullmatch(r"(min|max)(imi[sz]e)?", way) for way in ways.values()):
        raise InputError(f'{where}: each line under [objectives] gives a metric "min" or "max", as in seconds = "min".')
    return [f"{name}:{way[:3]}" for name, way in ways.items()]


def _parse_toml(text: str, where: str) -> dict[str, Any]:
    if _ENDLESS_KEY.search(text):
        raise InputError(f"{where} has a key that is nested more than {MAX_NESTING} deep.")
    try:
        raw = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " In double quotes, write a path with / and a backslash as \\\\." * ("\\" in str(error))
        raise InputError(f"{where} is not valid TOML: {error}.{hint}") from None
    require_plain(raw, where)
    return raw


def record_native(
    recording: Recording,
    spec: NativeSpec,
    programs: Mapping[str, str],
    name: str,
    description: Callable[[NativeSpec], str],
    format: str = "native",
) -> LoadedTask:
    """Record a task that the native scorer runs, whichever format it was written in."""
    folder = recording.folder
    spec = replace(spec, checker=spec.checker and folder.add(spec.checker, "checker"))
    spec = replace(spec, answer=spec.answer and tidy_name(spec.answer))
    if ":" in spec.entry:
        spec = replace(spec, entry=f"{tidy_name(spec.entry_file)}:{spec.entry_function}")
    _check(spec, folder, programs)
    inputs = sorted(folder.select(spec.inputs, "inputs"), key=_natural_order)
    if len(inputs) > MAX_CASES or spec.cases > len(inputs) > 0:
        raise InputError(
            f"{', '.join(spec.inputs)} must match {spec.cases or 1} to {MAX_CASES} files, and matches {len(inputs)}."
        )
    inputs = inputs[: spec.cases or None]
    holdout, data = set(folder.select(spec.holdout, "holdout")), folder.select(spec.data, "data")
    driver = [folder.add(spec.entry_file, "entry file")] if spec.entry_file not in programs else []
    readable = {*folder.select(spec.readable, "readable"), *driver} - programs.keys()
    if secret := readable & {*holdout, spec.checker}:
        raise InputError(f"`readable` covers {min(secret)}, which a candidate must not see. Narrow it.")
    require_plain_reach(spec.readable, readable, "readable")
    spec = replace(spec, cases=len(inputs) or spec.cases)
    templates = recording.template_files()
    recording.record(
        code=[spec.checker, *driver, *programs],
        unscored={folder.find("task.toml") or "", *holdout, *(() if spec.timed else programs), *templates} - {""},
        private={*data, *holdout} - programs.keys() - {spec.checker},
    )
    if spec.has_cpp_checker and "testlib.h" in folder.text(spec.checker) and "testlib.h" not in folder.sizes:
        recording.include("testlib.h", _find_testlib(folder.root, spec.testlib).read_bytes())
    _check_parameters(spec, recording)
    for program, code in programs.items():
        recording.check_program(code, program)
    initial = bundle.join(programs)
    task = Task(
        name=name,
        format=format,
        fingerprint="",
        description=description(spec),
        direction=spec.direction,
        max_score=spec.max_score,
        language=language_of(spec.programs[0]),
        program=spec.programs[0],
        initial=recording.put_program(initial) if initial.strip() else None,
        templates=recording.templates(),
        cases=spec.cases,
        stages=len(spec.fidelities) + bool(spec.fidelities),
        noisy=spec.noisy,
        spec={"programs": list(programs), "inputs": inputs, "self_reported": spec.self_reported},
    )
    return recording.finish(as_timed(task, spec) if spec.timed else task, spec)


def _check_parameters(spec: NativeSpec, recording: Recording) -> None:
    """A key typed below [parameters] belongs to that table, whatever was meant."""
    places = places_of(NativeSpec)
    for key in sorted(spec.parameters.keys() & places.keys()):
        said, place = f"`{key}` under [parameters]", places[key]
        if not re.search(rf"\b{key}\b|\*\*\w+\)", recording.source()):
            raise InputError(f"{said} sets nothing, as the checker does not take it. It belongs {place}.")
        if key in Limits.__struct_fields__ and spec.parameters[key] != getattr(spec.limits, key):
            recording.notes.append(f"{said} only goes to the checker. As a limit, it belongs {place}.")


def _check(spec: NativeSpec, folder: Folder, programs: Mapping[str, str]) -> None:
    """Refuse now what would otherwise look like a failure of every candidate."""
    is_script = spec.programs[0].endswith(".py") and (spec.answer or spec.self_reported)
    if (spec.entry and spec.run) or not (spec.entry or spec.run or is_script):
        raise InputError(
            'Say how a candidate runs, in one way: `entry = "solve"` calls a Python function, '
            'and `run = "./solution"` runs a command.'
        )
    if spec.build and not spec.run:
        raise InputError("`build` needs `run`, the command that starts what was built.")
    if spec.has_cpp_checker and not (spec.inputs and spec.run):
        raise InputError("A C++ checker needs `run` and `inputs`, the files of the cases.")
    is_python = spec.checker.endswith(".py") or (spec.self_reported and not spec.checker)
    if not spec.has_cpp_checker and (spec.interactive or not is_python):
        raise InputError("`checker` must be a Python file or a C++ one, and an interactive task's is C++.")
    if spec.checker in programs:
        raise InputError(f"{spec.checker} cannot be both the checker and a file that may change.")
    if spec.entry:
        file, function = spec.entry_file, spec.entry_function
        code = programs[file] if file in programs else folder.text(folder.add(file, "entry file"))
        if not file.endswith(".py"):
            raise InputError(f"`entry` calls Python, but {file} is not. Use `build` and `run`.")
        if not function.isidentifier() or (code.strip() and not re.search(rf"\b{function}\b", code)):
            defined = re.findall(r"^def (\w+)", code, re.M)
            raise InputError(f"`entry` is not in {file}. {unknown('function', function, defined)}")
    for key in {key for fidelity in spec.fidelities for key in fidelity} - spec.parameters.keys():
        raise InputError(f"In `fidelities`: {unknown('parameter', key, spec.parameters)}")
    for key in spec.parameters.keys() & {"case", "instance", "reference", "path"}:
        raise InputError(f"A parameter cannot be called '{key}': the checker is given that already.")


def _find_testlib(root: Path, setting: str) -> Path:
    given = root / expanded(setting)
    usual = [folder / "judge" / "include" for folder in root.parents]
    for place in [given if given.is_dir() else given.parent] if setting else usual:
        if (place / "testlib.h").resolve().name == "testlib.h" and (place / "testlib.h").is_file():
            return place / "testlib.h"
    raise InputError("The checker needs testlib.h. Say where it is: --set task.testlib=/path/to/testlib.h")


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
