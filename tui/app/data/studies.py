"""A study's grid: its runs and their basins, by configuration."""

from dataclasses import dataclass

from ....analysis.arms import Setup, labels
from ....analysis.basins import Basin, basin_gap, find_basins
from ....analysis.studies import Study, read_studies
from ....analysis.traces import Trace
from ....engine.experiments.traces import read_trace
from ....eventlog.listing import RunInfo, list_runs
from ....eventlog.reader import Log


@dataclass(frozen=True)
class GridRow:
    cell: int
    label: str
    runs: list[tuple[str, RunInfo | None]]
    basins: list[Basin]
    sign: int


@dataclass(frozen=True)
class Grid:
    study: Study
    rows: list[GridRow]
    next_study: str


class Grids:
    """Reads the trace of a finished run once."""

    def __init__(self) -> None:
        self._traces: dict[tuple[str, int], Trace] = {}

    def read(self, log: Log, name: str) -> Grid | None:
        """That study, or else the latest."""
        studies = read_studies(log)
        if not (names := list(studies)):
            return None
        study, infos = studies.get(name, studies[names[-1]]), {info.run: info for info in list_runs(log)}
        rows = [row for task in range(len(study.plan.tasks)) for row in self._rows(log, study, task, infos)]
        return Grid(study, rows, names[(names.index(study.name) + 1) % len(names)])

    def _rows(self, log: Log, study: Study, task: int, infos: dict[str, RunInfo]) -> list[GridRow]:
        cells = [number for number, cell in enumerate(study.plan.cells) if cell.task == task]
        setups = {cell: Setup.of(study.configuration(cell)) for cell in cells}
        runs = {cell: [(name, infos.get(name)) for name in study.runs(cell)] for cell in cells}
        done = {cell: [info for _, info in runs[cell] if info and info.status == "finished"] for cell in cells}
        named = labels(setups.values())
        gap = basin_gap([self._trace(log, info) for each in done.values() for info in each])
        prefix = f"{study.plan.tasks[task].name}: " * (len(study.plan.tasks) > 1)
        return [
            GridRow(
                cell,
                prefix + named[setups[cell]],
                runs[cell],
                find_basins((info.best_score for info in done[cell] if info.best_score is not None), gap),
                -1 if study.task(cell).direction == "minimize" else 1,
            )
            for cell in cells
        ]

    def _trace(self, log: Log, info: RunInfo) -> Trace:
        if (key := (info.run, info.candidates)) not in self._traces:
            self._traces[key] = read_trace(log, info.run)
        return self._traces[key]
