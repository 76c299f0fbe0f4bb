"""Everything that the runs of a task say about the configuration of one of them."""

from collections.abc import Callable, Sequence
from statistics import median_low

import msgspec

from ..eventlog.events import Direction, TextId
from .basins import Basin, basin_gap, find_basins, noise, runs_needed
from .contrasts import Contrast, Scale, contrasts, covers
from .landscape import Landscape, landscapes
from .reach import Reach, is_rising, is_saturated, reach_of
from .reading import MIN_CANDIDATES, Progress, Reading, describe_stall
from .signal import Signal, signal_of
from .traces import Configuration, Trace, independent, starts
from .waste import Waste, waste_of

UNKNOWN = "unknown"
"""The generator of an import that names none."""
MARGIN = 0.03
"""The share of the scores' observed range below which a difference does not matter."""


class Field(msgspec.Struct, frozen=True):
    """The independent runs of the task, under any configuration, that are long enough to read."""

    runs: int
    configurations: int
    generators: int
    level_runs: int
    """Those that end on exactly this run's best score."""
    usable_elsewhere: bool
    """Whether another generator gets its programs scored."""


class Evidence(msgspec.Struct, frozen=True):
    configuration: Configuration
    candidates: int
    direction: Direction
    best_score: float | None
    max_score: float | None
    reading: Reading
    saturated: bool
    rising: bool
    stall: str
    """How this run has stopped gaining, in a sentence. Empty while it is rising."""
    prompted: bool
    waste: Waste | None
    gain: float
    """From the run's first score to its best. More is better, in either direction."""
    late_gain: float
    since_best: int
    repeats: dict[str, Reading]
    """The independent runs of this configuration, by name."""
    final_scores: list[float]
    basin_gap: float
    runs_needed: int
    margin: float
    signal: Signal
    reach: Reach
    landscapes: list[Landscape]
    contrasts: list[Contrast]
    leader: tuple[str, float] | None
    """The best of the task's other runs, whatever it began from, and its score."""
    field: Field

    @property
    def basins(self) -> list[Basin]:
        return find_basins(self.final_scores, self.basin_gap)


def gather(run: Trace, traces: Sequence[Trace], text: Callable[[TextId], str]) -> Evidence:
    """`traces` are the runs of the same task, `run` among them. `text` looks up a program."""
    horizon, configuration, progress = run.proposed, run.configuration, Progress.of(run)
    # A run that started from another program, such as an earlier winner, would pass for a better configuration.
    began, leader = starts(traces), _leader(run, traces)
    if configuration.models == (UNKNOWN,):  # Nothing says that other runs had the same generator, or another.
        traces = [run]
    comparable = [each for each in traces if began[each.run] == began[run.run] and not _is_variant(each, run)]
    repeats = independent(each for each in comparable if _is_contender(each, configuration))
    forks = [each for each in comparable if each.forked_from == run.run and each.proposed > each.inherited > 0]
    same = [each for each in repeats if each.configuration == configuration]
    own = [each for each in same if covers(each, horizon)]
    if not own:
        own = [max((run, *(each for each in forks if each.configuration == configuration)), key=lambda t: t.proposed)]
    scale = _scale([*own, *repeats])
    finals = sorted(best for each in own if (best := each.best(horizon)) is not None)
    same_generator = [
        each for each in traces if each.configuration.models == configuration.models and not each.switched
    ]
    # A run may end as soon as it has reached the maximum, which is no reason to cut its repeats short.
    allowed = max(each.proposed for each in own) if is_saturated(progress) else horizon
    return Evidence(
        configuration=configuration,
        candidates=horizon,
        direction=run.task.direction,
        best_score=run.best(),
        max_score=run.task.max_score,
        reading=progress.read(),
        saturated=is_saturated(progress),
        rising=is_rising(progress, scale.margin),
        stall="" if is_rising(progress, scale.margin) else describe_stall(progress),
        prompted=run.prompted,
        waste=waste_of(own),
        gain=progress.gain,
        late_gain=progress.late()[1],
        since_best=progress.idle,
        repeats={each.run: Progress.of(each, horizon).read() for each in own},
        final_scores=finals,
        basin_gap=scale.gap,
        runs_needed=runs_needed(find_basins(finals, scale.gap)),
        margin=scale.margin,
        signal=signal_of(own, text),
        reach=reach_of(own, same_generator, allowed, scale.margin),
        landscapes=landscapes(traces),
        contrasts=contrasts(run, own, repeats, forks[::-1], scale),
        leader=leader,
        field=_field(run, [*own, *(each for each in repeats if each.configuration != configuration)]),
    )


def _leader(run: Trace, traces: Sequence[Trace]) -> tuple[str, float] | None:
    others = ((each.run, best) for each in traces if each.run != run.run and (best := each.best()) is not None)
    return max(others, key=lambda other: run.merit(other[1]), default=None)


def _is_variant(trace: Trace, run: Trace) -> bool:
    """The same components with other options are neither a repeat nor a rival."""
    return trace.configuration == run.configuration and trace.variables != run.variables


def _is_contender(trace: Trace, own: Configuration) -> bool:
    """Independent sampling is a baseline. That it does no better says nothing about other methods."""
    return trace.configuration.search != "independent" or own.search == "independent"


def _scale(traces: Sequence[Trace]) -> Scale:
    """Poor scores can be penalties of any size, so the range starts from a typical run's first tenth."""
    lows, top = [], float("-inf")
    for trace in traces:
        if merits := sorted(trace.merit(step.score) for step in trace.steps if step.score is not None):
            lows.append(merits[len(merits) // 10])
            top = max(top, merits[-1])
    if not lows:
        return Scale(0.0, 0.0, 0.0)
    low, gap = median_low(lows), basin_gap(traces)
    return Scale(min(lows) - (2 * gap or 1.0), max(MARGIN * (top - low), noise(traces)), gap)


def _field(run: Trace, traces: Sequence[Trace]) -> Field:
    readable = [each for each in traces if sum(step.score is not None for step in each.steps) >= MIN_CANDIDATES]
    best, models = run.best(), run.configuration.models
    return Field(
        runs=len(readable),
        configurations=len({each.configuration for each in readable}),
        generators=len({each.configuration.models for each in readable}),
        level_runs=sum(run.judge.ties(each.best() or 0.0, best or 0.0) for each in readable),
        usable_elsewhere=any(
            each.configuration.models != models and Progress.of(each).read() != "barren" for each in readable
        ),
    )
