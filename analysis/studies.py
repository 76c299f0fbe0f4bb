"""A study as its log tells it."""

from difflib import get_close_matches

import msgspec

from ..eventlog import events as ev
from ..eventlog.errors import WrongLog
from ..eventlog.reader import Log
from .traces import Configuration

_TYPES = tuple(kind.type for kind in (ev.StudyPlanned, ev.StudyStarted, ev.StudyExtended, ev.StudyEnded))


class Study(msgspec.Struct):
    plan: ev.StudyPlanned
    terms: ev.StudyStarted
    extensions: dict[int, ev.StudyExtended] = {}
    """The latest of each cell."""
    status: str = "running"
    reason: str = ""

    @property
    def name(self) -> str:
        return self.plan.study

    @property
    def lock(self) -> str:
        """Held by the process that runs it. No run can have this name."""
        return f"study\0{self.name}"

    def task(self, cell: int) -> ev.Task:
        return self.plan.tasks[self.plan.cells[cell].task]

    def configuration(self, cell: int) -> Configuration:
        return Configuration.of(self.plan.cells[cell].settings)

    def runs(self, cell: int) -> list[str]:
        """The names of the cell's runs, those that have not begun included."""
        extended = self.extensions[cell].repeats if cell in self.extensions else 0
        return [f"{self.name}.{cell + 1}.{each + 1}" for each in range(max(self.terms.repeats, extended))]

    def all_runs(self) -> list[str]:
        return [run for cell in range(len(self.plan.cells)) for run in self.runs(cell)]


def read_studies(log: Log) -> dict[str, Study]:
    """Oldest first. One whose process has died is `interrupted`."""
    plans: dict[str, ev.StudyPlanned] = {}
    studies: dict[str, Study] = {}
    for record in log.select("run = ? AND type IN (?, ?, ?, ?) ORDER BY +seq", (ev.NO_RUN, *_TYPES)):
        match event := record.event:
            case ev.StudyPlanned():
                plans[event.study] = event
            case ev.StudyStarted():
                study = studies.setdefault(event.study, Study(plans[event.study], event))
                study.terms, study.status, study.reason = event, "running", ""
            case ev.StudyExtended():
                studies[event.study].extensions[event.cell] = event
            case ev.StudyEnded():
                studies[event.study].status, studies[event.study].reason = event.status, event.reason
    for study in studies.values():
        if study.status == "running" and not log.is_live(study.lock):
            study.status = "interrupted"
    return studies


def find_study(log: Log, name: str | None = None) -> Study:
    """The study of that name, or the latest."""
    studies = read_studies(log)
    if not studies:
        raise WrongLog(f"{log.path} holds no study yet. Start one with `evolog study`.")
    if name is None or name in studies:
        return studies[name or next(reversed(studies))]
    nearest = get_close_matches(name, studies, n=1, cutoff=0)[0]
    raise WrongLog(f"{log.path} has no study '{name}'. Did you mean '{nearest}'?")


def has_study(log: Log) -> bool:
    return bool(log.rows("SELECT 1 FROM events WHERE run = ? AND type = ? LIMIT 1", (ev.NO_RUN, ev.StudyPlanned.type)))
