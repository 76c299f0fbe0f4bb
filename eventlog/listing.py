"""The runs in a log, without replaying any."""

from typing import Annotated

import msgspec

from .errors import damage
from .reader import Log
from .records import LATEST_TIME, UNREADABLE


class RunInfo(msgspec.Struct, frozen=True):
    """A row of the `runs` view, except that a run whose engine has died is `interrupted`."""

    run: str
    task: str
    search: str
    status: str
    best_score: float | None
    best_candidate: int | None
    candidates: int
    direction: str
    fingerprint: str
    models: list[str]
    forked_from: str | None
    started: Annotated[float, msgspec.Meta(ge=0, le=LATEST_TIME)]


def list_runs(log: Log, name: str | None = None) -> list[RunInfo]:
    """Oldest first."""
    where, parameters = ("WHERE run = ?", (name,)) if name is not None else ("", ())
    select = f"SELECT {', '.join(RunInfo.__struct_fields__)} FROM runs {where} ORDER BY +seq"
    # An engine records its end before it lets go of its lock, so the locks are looked at first.
    live = {run for run in ([name] if name is not None else log.run_names()) if log.is_live(run)}
    runs = []
    for row in log.rows(select, parameters):
        fields = dict(zip(RunInfo.__struct_fields__, row, strict=True))
        if fields["status"] in ("running", "paused") and fields["run"] not in live and not log.is_live(fields["run"]):
            fields["status"] = "interrupted"
        try:
            runs.append(msgspec.convert(fields | {"models": msgspec.json.decode(fields["models"] or "[]")}, RunInfo))
        except UNREADABLE as error:
            raise damage(f"run '{fields['run']}' cannot be read ({error})") from error
    return runs


def status_of(log: Log, run: str) -> str:
    return list_runs(log, run)[0].status
