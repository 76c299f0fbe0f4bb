"""What the agent has learnt from its cases, and the rules that every edit to it must keep."""

import re
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ....words import printable
from ...prompts.answers import objects_in
from ...state.state import State

Standing = Literal["tentative", "active", "stale"]
MAX_LIVE = 4
MAX_STALE = 4
MAX_EDITS = 12
"""Of one reply."""
MAX_STATEMENT_LENGTH = 400
MAX_ID_LENGTH = 40
MAX_EVIDENCE = 20
"""The latest cases that a record keeps on each side."""


class Experience(msgspec.Struct, frozen=True):
    statement: str
    status: Standing = "tentative"
    support: tuple[int, ...] = ()
    against: tuple[int, ...] = ()


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    op: str
    id: str
    statement: str | None = None
    status: str | None = None
    support: tuple[int, ...] = ()
    against: tuple[int, ...] = ()


class Refused(Exception):
    pass


def parse_edits(reply: str) -> list[Edit | None]:
    """The JSON objects of a reply that name an `op`, wherever they stand. None stands for what cannot be read."""
    edits = [_normalized(each or {}) for each in objects_in(reply, r'\{(?=[^{}]*"op")', MAX_EDITS)]
    return edits or ([] if re.search(r"\[\s*\]", reply) else [None])


def _normalized(data: dict[str, Any]) -> Edit | None:
    given = {key: value for key, value in data.items() if value is not None}
    if isinstance(given.get("id"), int):
        given["id"] = str(given["id"])
    for key, value in given.items():
        if isinstance(value, str):
            given[key] = printable(value, 2000)
    try:
        edit = msgspec.convert(given, Edit, strict=False)
    except (UnicodeError, msgspec.ValidationError):
        return None
    if any(abs(case) >= 2**63 for case in edit.support + edit.against):  # It would not fit in a snapshot.
        return None
    return replace(edit, op=edit.op.upper(), status=edit.status and edit.status.lower())


def edited(records: dict[str, Experience], edit: Edit | None, run: State) -> Experience | None:
    """The record after the edit, or None if it is deleted. Raises `Refused` with the rule that it breaks."""
    if edit is None:
        raise Refused("it is not a well-formed edit")
    if edit.op not in ("ADD", "UPDATE", "DELETE"):
        raise Refused("the operation must be ADD, UPDATE or DELETE")
    old = records.get(edit.id)
    if edit.op == "ADD":
        new = _added(old, edit)
    elif old is None:
        raise Refused("there is no such experience")
    elif edit.op == "DELETE":
        return None
    else:
        new = _updated(old, edit)
    if unseen := [case for case in edit.support + edit.against if not _observed(run, case)]:
        raise Refused(f"candidate {unseen[0]} is not an observed case")
    if both := set(edit.support) & set(edit.against):
        raise Refused(f"candidate {min(both)} is cited on both sides")
    stale = new.status == "stale"
    alike = sum((each.status == "stale") == stale for name, each in records.items() if name != edit.id)
    if alike >= (limit := MAX_STALE if stale else MAX_LIVE):
        raise Refused(f"there are already {limit} {'stale' if stale else 'live'} experiences")
    return replace(new, support=_cited(new.support, edit.support), against=_cited(new.against, edit.against))


def _added(old: Experience | None, edit: Edit) -> Experience:
    if old or not 0 < len(edit.id) <= MAX_ID_LENGTH:
        raise Refused(f"ADD needs a new id of up to {MAX_ID_LENGTH} characters")
    if not edit.statement or len(edit.statement) > MAX_STATEMENT_LENGTH:
        raise Refused(f"ADD needs a statement of up to {MAX_STATEMENT_LENGTH} characters")
    if edit.status not in (None, "tentative"):
        raise Refused("a new experience starts as tentative")
    return Experience(edit.statement)


def _updated(old: Experience, edit: Edit) -> Experience:
    if edit.statement not in (None, old.statement):
        raise Refused("the statement is fixed")
    try:
        return replace(old, status=msgspec.convert(edit.status or old.status, Standing))
    except msgspec.ValidationError:
        raise Refused("the status must be tentative, active or stale") from None


def _observed(run: State, case: int) -> bool:
    return 0 <= case < len(run.candidates) and (run.candidates[case].score is not None or run.candidates[case].buggy)


def _cited(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(old + new))[-MAX_EVIDENCE:]
