"""What the log holds on single candidates, cached."""

from ....engine.reports.dossier import Dossier, dossier
from ....engine.state.state import Candidate
from .moment import Moment


class DossierCache:
    """Reads a candidate's dossier again only when the log has a new event about it."""

    _cached: tuple[object, Dossier] | None = None

    def of(self, moment: Moment, candidate: Candidate) -> Dossier:
        latest = moment.log.rows(
            "SELECT max(+seq) FROM events WHERE run = ? AND candidate = ? AND +seq <= ?",
            (moment.name, candidate.id, moment.run.seq),
        )
        if self._cached is None or self._cached[0] != (candidate, latest):
            self._cached = (candidate, latest), dossier(moment.log, moment.run, candidate.id)
        return self._cached[1]
