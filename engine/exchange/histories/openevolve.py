"""The output folder of OpenEvolve or SkyDiscover. Each checkpoint holds only the programs alive at the time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ....eventlog.events import Status
from ....words import counted
from ...errors import InputError
from ...tasks.outcomes import clip, number, numbers, rejection
from .lineage import StoredProgram, in_order
from .model import Call, Details, Entry, Header, Id, RunHistory, Source, TaskInfo
from .values import (
    MAX_ITEM,
    as_amount,
    as_dict,
    as_int,
    as_text,
    as_texts,
    embedded_json,
    parse_json,
    printable,
    program_name,
)

_ERRORS = ("error", "error_message", "exception", "traceback", "stderr")
_DEFAULT_FOLDER = "openevolve_output"
_BEST = "best_program_info.json"

Program = dict[str, Any]


def read_output(folder: Path) -> Source | None:
    """`folder` may also be the one that holds the output, its `checkpoints`, or one checkpoint."""
    folder = folder.resolve()
    if (folder / _DEFAULT_FOLDER).is_dir() and not (folder / "programs").is_dir():
        folder /= _DEFAULT_FOLDER
    checkpoints = [folder, *_numbered(folder), *_numbered(folder / "checkpoints")]
    programs = _programs(checkpoints)
    for best in _best(folder / "best"):
        programs.setdefault(best["id"], best)
    if not programs:
        return None
    tool = "skydiscover" if any("solution" in each for each in programs.values()) else "openevolve"
    name, header = _naming(folder, tool)
    task_info = TaskInfo(programs=(program_name(as_text(next(iter(programs.values())).get("language")) or "python"),))
    source = Source(tool, [])
    starts = _separate_runs(_restored(programs) | programs)
    for position, run in enumerate(starts, 1):
        has_fitness = any("combined_score" in as_dict(each.get("metrics")) for each in run)
        entries, notes = in_order(_stored(each, has_fitness) for each in run)
        notes += ["No program has a `combined_score`, so a score is the mean of its metrics."] * (not has_fitness)
        iterations = max(as_int(each.get("iteration_found")) or 0 for each in run)
        if (lost := iterations + 1 - len(entries)) > 0:
            notes.append(
                f"Of {counted(iterations, 'iteration')}, {lost:,} left no program in any checkpoint:"
                " the reply was of no use, or the program was evicted in between."
            )
        source.runs.append(RunHistory(name + f".{position}" * (position > 1), header, entries, task_info))
        source.notes += [f"Start {position}: " * (len(starts) > 1) + note for note in notes]
    if len(starts) > 1:
        source.notes.append(f"The tool was started {len(starts)} times in this folder. Each start is a run.")
    nested = (inner for each in checkpoints if (inner := each / _DEFAULT_FOLDER).is_dir())
    source.notes += [f"{each} holds another run, which you can import too." for each in nested]
    return source


def _numbered(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoint_*"), key=lambda each: (len(each.name), each.name))


def _programs(checkpoints: list[Path]) -> dict[str, Program]:
    """A program is saved again in each checkpoint that it lives to see. The first copy that is whole serves."""
    found: dict[str, Program] = {}
    damaged: dict[str, InputError] = {}
    for path in (path for each in checkpoints for path in sorted(each.glob("programs/[!.]*.json"))):
        if path.name not in found:
            try:
                found[path.name] = _program(path)
            except InputError as error:
                damaged[path.name] = error
    if lost := damaged.keys() - found.keys():
        raise damaged[min(lost)]
    return {program["id"]: program for program in found.values()}


def _program(path: Path, **given: str) -> Program:
    try:
        program = as_dict(parse_json(_text(path))) | given
        if not as_text(program.get("id")) or not isinstance(program.get("code", program.get("solution")), str):
            raise ValueError("it is not a program, with an `id` and its code")
    except ValueError as error:
        raise InputError(f"{path}: {error}. Remove that file to import the rest. Nothing was imported.") from error
    return program


def _text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > MAX_ITEM:
        raise InputError(f"{path} is not a file of at most {MAX_ITEM:,} bytes. Remove it to import the rest.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _best(folder: Path) -> Iterator[Program]:
    """The winner, which is in no checkpoint if it came after the last."""
    for code in sorted(folder.glob("best_program.*"))[:1] if (folder / _BEST).is_file() else ():
        best = _program(folder / _BEST, code=_text(code))
        yield best | {"iteration_found": best.get("iteration"), "metadata": {"changes": ""}}


def _naming(folder: Path, tool: str) -> tuple[str, Header]:
    """Neither tool records its task, but the folder that it makes by default tells."""
    suffix = ""
    if folder.parent.name == "checkpoints":
        suffix, folder = f"-{folder.name}", folder.parent
    if folder.name == "checkpoints":
        folder = folder.parent
    if folder.name == _DEFAULT_FOLDER:
        # A run that was started on a checkpoint's best program has its output inside that checkpoint.
        outermost = next(each for each in reversed((folder, *folder.parents)) if each.name == _DEFAULT_FOLDER)
        task = printable(outermost.parent.name)
        return printable(f"{task}-{tool}{suffix}"), Header(task=task, search=tool)
    if tool == "skydiscover" and (dated := re.fullmatch(r"(.+)_\d{4}_\d{4}", folder.name)):
        search = printable(f"{tool}/{folder.parent.name}" if folder.parent.parent.name == "outputs" else tool)
        return printable(folder.name + suffix), Header(task=printable(dated[1]), search=search)
    return printable(folder.name + suffix), Header(search=tool)


def _restored(programs: dict[str, Program]) -> dict[str, Program]:
    """Evicted programs that live on in a copy, which knows all of them but their parent."""
    first_use: dict[str, float] = {}
    for program in sorted(programs.values(), key=_age):
        first_use.setdefault(as_text(program.get("parent_id")), _age(program)[0])
    restored, start = {}, min(first_use.values())
    for copy in sorted(programs.values(), key=_age, reverse=True):
        original, metadata = as_text(copy.get("parent_id")), as_dict(copy.get("metadata"))
        is_copy = metadata.get("migrant") or "migrated_from" in metadata or metadata.keys() == {"island"}
        if is_copy and original and original not in programs:
            is_initial = copy.get("generation") == 0
            restored[original] = copy | {
                "id": original,
                "parent_id": None if is_initial else "unknown",
                "timestamp": start if is_initial else first_use[original],
                "iteration_found": None,
                "metadata": {"changes": metadata.get("changes")},
            }
    return restored


def _age(program: Program) -> tuple[float, bool, str]:
    return as_amount(program.get("timestamp")) or 0.0, bool(program.get("parent_id")), program["id"]


def _separate_runs(programs: dict[str, Program]) -> list[list[Program]]:
    """A second start in the same folder adds its files to those of the first."""
    runs: list[list[Program]] = [[]]
    home: dict[str, list[Program]] = {}
    has_children = False
    for program in sorted(programs.values(), key=_age):
        parent, metadata = as_text(program.get("parent_id")), as_dict(program.get("metadata"))
        is_start = not (parent or program.get("iteration_found") or metadata.keys() & {"changes", "seeded_to_island"})
        if is_start and has_children:
            runs.append([])
        has_children = bool(parent) or (has_children and not is_start)
        home[program["id"]] = home.get(parent, runs[-1])
        home[program["id"]].append(program)
    return runs


def _stored(program: Program, has_fitness: bool) -> StoredProgram:
    metrics, metadata = as_dict(program.get("metrics")), as_dict(program.get("metadata"))
    remarks = {name: value for name, value in metrics.items() if isinstance(value, str | dict)}
    remarks |= as_dict(embedded_json(program.get("artifacts_json"))) | as_dict(program.get("artifacts"))
    score, status = _verdict(metrics, remarks, has_fitness)
    context = as_texts(program.get("other_context_ids"))
    mates: tuple[Id, ...] = context[:1] if "merge_score_b" in metadata else ()
    counters = {"island": metadata.get("island"), "iteration": program.get("iteration_found")}
    details = Details(
        status=status,
        mates=mates,
        context=context[len(mates) :],
        time=as_amount(program.get("timestamp")),
        seconds=as_amount(metrics.get("eval_time")),
        metrics=numbers(metrics),
        plan=clip(as_text(program.get("changes_description")) or as_text(metadata.get("changes"))),
        feedback=clip("\n".join(f"{name}: {clip(str(value), 1500)}" for name, value in remarks.items() if value)),
        tags={name: found for name, value in counters.items() if (found := as_int(value)) is not None},
    )
    if score is None and not details.feedback:
        details = replace(details, feedback=f"The evaluator returned {metrics!r:.300}")
    calls = tuple(
        Call(system=as_text(prompt.get("system")), user=as_text(prompt.get("user")), reply=reply)
        for prompt in map(as_dict, as_dict(program.get("prompts")).values())
        for reply in as_texts(prompt.get("responses"))
    )
    code = program.get("code", program.get("solution"))
    entry = Entry(program["id"], as_text(program.get("parent_id")) or None, score, (), code, details, calls)
    return StoredProgram(entry, may_be_copy=bool(metadata.get("migrant")) or "changes" not in metadata)


def _verdict(metrics: dict[str, Any], remarks: dict[str, Any], has_fitness: bool) -> tuple[float | None, Status]:
    """Both tools give a failure a score of 0, which would outrank every program that scores below that."""
    values = numbers(metrics)
    mean = sum(values.values()) / len(values) if values and None not in metrics.values() else None
    score = number(metrics.get("combined_score")) if has_fitness else mean
    errors = "\n".join(str(remarks[name]) for name in _ERRORS if remarks.get(name))
    if metrics.get("timeout") is True:
        return None, "timeout"
    broke_off = metrics == {"error": 0} or any(metrics.get(f"stage{stage}_passed") == 0 for stage in (1, 2, 3))
    is_floor = score is None or score <= 0 or not has_fitness
    if score is None or broke_off or metrics.get("validity") in (0, -1) or (is_floor and errors):
        return None, rejection("", errors, "").status
    return score, "scored"
