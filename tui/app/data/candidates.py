"""What the log holds on single candidates, cached."""

from typing import Any

from msgspec.structs import asdict

from ....engine.reports.dossier import Dossier, dossier
from ....engine.state.state import Candidate
from ....eventlog import events as ev
from .moment import Moment


class Details(Dossier, frozen=True):
    events: list[ev.Event]
    """All that concern the candidate, in order."""

    @property
    def picture(self) -> Any:
        return next((each.picture for each in self.evaluations if each.picture), None)

    @property
    def pairs(self) -> list[tuple[float, float]]:
        """The seconds of the original and of the candidate, from all its timed evaluations."""
        return [pair for each in self.events if isinstance(each, ev.EvaluationFinished) for pair in each.pairs]


class DetailsCache:
    """Reads a candidate's details again only when the log has a new event about it."""

    _cached: tuple[object, Details] | None = None

    def of(self, moment: Moment, candidate: Candidate) -> Details:
        latest = moment.log.rows(
            "SELECT max(+seq) FROM events WHERE run = ? AND candidate = ? AND +seq <= ?",
            (moment.name, candidate.id, moment.run.seq),
        )
        if self._cached is None or self._cached[0] != (candidate, latest):
            events = [record.event for record in moment.log.about(moment.name, candidate.id, moment.run.seq)]
            found = Details(**asdict(dossier(moment.log, moment.run, candidate.id)), events=events)
            self._cached = (candidate, latest), found
        return self._cached[1]
