"""The recorded history of a run's policies."""

from ....eventlog import events as ev
from .moment import Moment


def recent_changes(moment: Moment, policy: str, experiences: bool, limit: int = 8) -> list[tuple[str, str]]:
    """The latest changes that are, or are not, to its experiences, each with its reason."""
    return moment.log.rows(
        "SELECT change, reason FROM policy_changes WHERE run = ? AND policy = ? AND seq <= ?"
        " AND (change LIKE 'experience %') = ? ORDER BY seq DESC LIMIT ?",
        (moment.name, policy, moment.run.seq, experiences, limit),
    )


def replaced_text(moment: Moment, seq: int, change: ev.PolicyChanged) -> str | None:
    """The text of the last change of the same kind before that one."""
    found = moment.log.rows(
        "SELECT text FROM policy_changes WHERE run = ? AND policy = ? AND change = ? AND seq < ?"
        " AND text IS NOT NULL ORDER BY seq DESC LIMIT 1",
        (moment.name, change.policy, change.change, seq),
    )
    return found[0][0] if found else None
