"""ShinkaEvolve's database. Nothing in it or beside it is written, and nothing is unpickled."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ....eventlog.events import Status
from ...errors import InputError
from ...tasks.outcomes import MAX_OUTPUT, clip, number, numbers, rejection
from .lineage import StoredProgram, in_order
from .model import Call, Details, Entry, Header, RunHistory, Source, TaskInfo
from .values import (
    MAX_SOURCE,
    as_amount,
    as_dict,
    as_int,
    as_text,
    as_texts,
    embedded_json,
    printable,
    program_name,
)

FILE_NAMES = ("programs.sqlite", "evolution_db.sqlite")
_NEEDED = ("id", "code", "parent_id", "combined_score", "correct")
_WANTED = (
    *("language", "generation", "timestamp", "island_idx", "metadata", "text_feedback"),
    *("public_metrics", "private_metrics", "archive_inspiration_ids", "top_k_inspiration_ids"),
)
_OPERATORS = {"cross": "crossover", "fix": "debug"}
_COSTS = ("api_costs", "embed_cost", "novelty_cost", "meta_cost")
_MATE_HEADING = "# Crossover Inspiration"

Row = dict[str, Any]


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Even a reader of a closed WAL database leaves files beside it, unless it is opened as immutable."""
    path = path.resolve()
    is_live = any(path.with_name(path.name + ending).exists() for ending in ("-wal", "-journal"))
    connection = sqlite3.connect(f"{path.as_uri()}?{'mode=ro' if is_live else 'immutable=1'}", uri=True)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    return connection


def read_database(path: Path) -> Source:
    rows = _rows(path)
    codes = {as_text(row["id"]): as_text(row["code"]) for row in rows}
    entries, notes = in_order(_stored(row, codes) for row in rows)
    name = printable(path.resolve().parent.name if path.name in FILE_NAMES else path.stem)
    task_info = TaskInfo(programs=(program_name(as_text(rows[0].get("language")) or "python"),))
    return Source("shinkaevolve", [RunHistory(name, Header(search="shinkaevolve"), entries, task_info)], notes)


def _rows(path: Path) -> list[Row]:
    with closing(connect_read_only(path)) as connection:
        programs = _select(connection, "programs", _NEEDED, _WANTED)
        attempts = _select(connection, "attempt_log", ("id", "generation", "details", "created_at"))
    if programs is None:
        raise InputError(f"{path} is a database of neither evolog nor ShinkaEvolve.")
    if not programs:
        raise InputError(f"{path} holds no program yet.")
    rows = [row | {"id": str(row["id"])} for row in programs] + list(_failed_proposals(attempts or []))
    if len({row["id"] for row in rows} - {""}) < len(rows):
        raise InputError(f"{path} is damaged: not every program has an id of its own. Nothing was imported.")
    return rows


def _select(
    connection: sqlite3.Connection, name: str, needed: tuple[str, ...], wanted: tuple[str, ...] = ()
) -> list[Row] | None:
    """A table's rows, with whichever wanted columns this version of the tool has.

    A view or a virtual table has no root page, and is not read: it could compute for ever.
    """
    described = "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.rootpage AND t.name = ?"
    present = {column for (column,) in connection.execute(described, (name,))}
    if not present >= set(needed):
        return None
    columns = [column for column in (*needed, *wanted) if column in present]
    size = " + ".join(f"total(length(CAST({each} AS BLOB)))" for each in columns)  # Defaults can outgrow the file.
    if connection.execute(f"SELECT {size} FROM {name}").fetchone()[0] > MAX_SOURCE:
        raise InputError(f"The table {name} is too large: it may hold {MAX_SOURCE:,} bytes.")
    rows = connection.execute(f"SELECT {', '.join(columns)} FROM {name}")
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _failed_proposals(attempts: list[Row]) -> Iterator[Row]:
    """Replies that gave no program were paid for too. These rows look like those of `programs`."""
    for attempt in attempts:
        details = as_dict(embedded_json(attempt["details"]))
        if details.get("node_kind") == "failed_proposal":
            yield dict.fromkeys(_NEEDED) | {
                "id": f"attempt-{attempt['id']}",
                "parent_id": details.get("parent_id"),
                "generation": attempt["generation"],
                "timestamp": attempt["created_at"],
                "metadata": attempt["details"],
                "text_feedback": details.get("failure_reason"),
            }


def _stored(row: Row, codes: dict[str, str]) -> StoredProgram:
    metadata = as_dict(embedded_json(row.get("metadata")))
    result = as_dict(metadata.get("llm_result"))
    score = number(row["combined_score"]) if row["correct"] else None
    errors = as_text(metadata.get("stderr_log"))
    context = as_texts(embedded_json(row.get("archive_inspiration_ids"))) + as_texts(
        embedded_json(row.get("top_k_inspiration_ids"))
    )
    counters = {"island": row.get("island_idx"), "generation": row.get("generation")}
    private = numbers(embedded_json(row.get("private_metrics")))
    details = Details(
        status="scored" if score is not None else _failure(metadata, errors),
        operator=_OPERATORS.get(as_text(metadata.get("patch_type"))),
        model=as_text(metadata.get("model_name")) or as_text(result.get("model_name")) or None,
        mates=_mate(result, context, codes),
        context=context,
        time=as_amount(row.get("timestamp")),
        seconds=as_amount(metadata.get("compute_time")),
        metrics=numbers(embedded_json(row.get("public_metrics"))),
        hidden={f"private.{name}": value for name, value in private.items()},
        plan=clip(": ".join(filter(None, (as_text(metadata.get(key)) for key in ("patch_name", "patch_description"))))),
        feedback=clip(as_text(row.get("text_feedback")) or errors * (score is None)),
        output=clip(f"{as_text(metadata.get('stdout_log'))}\n{errors}", MAX_OUTPUT),
        tags={name: found for name, value in counters.items() if (found := as_int(value)) is not None},
    )
    entry = Entry(row["id"], as_text(row["parent_id"]) or None, score, (), as_text(row["code"]) or None, details)
    if result or metadata.get("api_costs") or details.status == "unparsable":
        entry = replace(entry, calls=(_call(result, metadata),))
    return StoredProgram(entry, may_be_copy=bool(metadata.get("_is_island_copy") or metadata.get("_spawned_island")))


def _failure(metadata: Row, errors: str) -> Status:
    if metadata.get("node_kind") == "failed_proposal":
        cause = as_text(metadata.get("failure_class"))
        return "discarded" if cause in ("novelty_rejected", "evaluation_submit_failed") else "unparsable"
    return rejection("", errors, "").status


def _mate(result: Row, context: tuple[str, ...], codes: dict[str, str]) -> tuple[str, ...]:
    """A crossover's second parent is recorded nowhere but in its prompt."""
    history = result.get("new_msg_history")
    messages = [as_dict(each).get("content") for each in history] if isinstance(history, list) else []
    prompt = next((each for each in map(as_text, (result.get("msg"), *messages)) if _MATE_HEADING in each), "")
    shown = prompt.rpartition(_MATE_HEADING)[2]
    found = [each for each in context if codes.get(each) and codes[each] in shown]
    return (max(found, key=lambda each: len(codes[each])),) if found else ()


def _call(result: Row, metadata: Row) -> Call:
    """The last exchange, at the cost of all that was spent on the candidate."""
    costs = [cost for key in _COSTS if (cost := as_amount(metadata.get(key))) is not None]
    output = as_int(result.get("output_tokens"))
    return Call(
        system=as_text(result.get("system_msg")),
        user=as_text(result.get("msg")),
        reply=as_text(result.get("content")),
        reasoning=as_text(result.get("thought")),
        seconds=as_amount(metadata.get("sampling_seconds")) or 0.0,
        input_tokens=as_int(result.get("input_tokens")),
        output_tokens=None if output is None else output + (as_int(result.get("thinking_tokens")) or 0),
        cost=sum(costs) if costs else as_amount(result.get("cost")),
    )
