"""Which candidates have changed, found without looking into each."""

from ..state.state import Candidate

_STRETCH = 512


class Changes:
    """Candidates are frozen, so a stretch of them that is as it was compares equal by identity alone."""

    def __init__(self) -> None:
        self._seen: list[list[Candidate]] = []

    def since(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that are new, or differ from when it was last asked. Going back in time also drops the last ones."""
        changed, seen, self._seen = [], iter(self._seen), []
        for start in range(0, len(candidates), _STRETCH):
            old, new = next(seen, []), candidates[start : start + _STRETCH]
            if old != new:
                changed += [now for then, now in zip(old, new, strict=False) if then != now] + new[len(old) :]
                old = new
            self._seen.append(old)
        return changed
