"""A run under diagnosis, among the other runs of its task."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ....analysis.evidence import Evidence, gather
from ....analysis.regimes import Verdict, decide
from ....analysis.traces import Configuration, Trace
from ....eventlog.listing import list_runs
from ....eventlog.reader import END, Log
from ...config import trust
from ...errors import InputError
from ...policies.registry import SEARCH_METHODS
from ...settings import Settings
from ..traces import is_search, read_trace, read_traces
from .planning import METHODS, OTHER_GENERATORS, OTHER_METHODS

_MAX_STEM_LENGTH = 180


def probe_name(run: str, number: int) -> str:
    return f"{run[:_MAX_STEM_LENGTH]}-probe-{number}"


def subject(log: Log, name: str | None) -> str:
    """The run of that name, or the latest search. The runs that a probe made stand for the run that it examined."""
    if name is not None:
        if not is_search(log, log.find_run(name)):
            raise InputError(f"Run '{name}' is the trial of a gene, so it has no search to diagnose.")
        return name
    names = log.run_names()
    latest = next((each for each in reversed(names) if is_search(log, each)), None) or subject(log, log.find_run())
    stem = re.fullmatch(r"(.+)-probe-\d+", latest)
    return stem[1] if stem and stem[1] in names else latest


@dataclass
class Case:
    log: Log
    run: Trace
    traces: list[Trace]
    """Every run of the task, `run` among them."""

    @classmethod
    def read(cls, log: Log, name: str, until: int = END) -> "Case":
        """As the log stood at the event `until`."""
        traces = read_traces(log, list_runs(log, name)[0].fingerprint, until)
        run = next((each for each in traces if each.run == name), None) or read_trace(log, name, until)
        others = (each for each in traces if each is not run and each.task.fingerprint == run.task.fingerprint)
        return cls(log, run, [run, *others])

    def including(self, name: str) -> "Case":
        others = [each for each in self.traces if each.run != name]
        return Case(self.log, self.run, [*others, read_trace(self.log, name)])

    @cached_property
    def evidence(self) -> Evidence:
        return gather(self.run, self.traces, self.log.texts.__getitem__)

    @cached_property
    def verdict(self) -> Verdict:
        return decide(self.evidence)

    @property
    def probes(self) -> list[Trace]:
        """The runs that probes of this run have made."""
        pattern = re.escape(probe_name(self.run.run, 0)[:-1]) + r"\d+"
        return [each for each in self.traces if re.fullmatch(pattern, each.run)]

    @property
    def probed(self) -> int:
        """The candidates that they have used."""
        return sum(each.proposed - each.inherited for each in self.probes)

    @property
    def continued(self) -> bool:
        return any(each.inherited for each in self.probes)

    def is_own(self, trace: Trace) -> bool:
        """Whether this user started the run in this file."""
        return not trace.imported and trust.is_trusted(self.log, trace.run, settings_of(trace))

    def used_generators(self, among: Collection[str] = ()) -> list[Trace]:
        """The user's best run with each of the other generators that have done best on this task, or of those named."""
        best: dict[tuple[str, ...], Trace] = {}
        for trace in sorted(self.traces, key=_merit, reverse=True):
            if not trace.proposed or (models := trace.configuration.models) in (*best, self.run.configuration.models):
                continue
            wanted = trace.configuration.generator in among if among else len(best) < OTHER_GENERATORS
            if wanted and self.is_own(trace):
                best[models] = trace
        return list(best.values())

    def other_methods(self) -> list[str]:
        """Those that have done best with this generator, and then the usual ones."""
        own = self.run.configuration.search
        tried = [each.rival.search for each in self.evidence.contrasts if each.rival.search in SEARCH_METHODS]
        return [method for method in dict.fromkeys((*tried, *METHODS)) if method != own][:OTHER_METHODS]

    def default_rivals(self) -> list[Configuration]:
        own = self.run.configuration
        if self.run.imported:
            return [each.rival for each in self.evidence.contrasts]
        generators = [replace(own, models=each.configuration.models) for each in self.used_generators()]
        return [*generators, *(replace(own, search=method) for method in self.other_methods())]


def settings_of(trace: Trace) -> Settings:
    return msgspec.convert(trace.settings, Settings)


def _merit(trace: Trace) -> float:
    return float("-inf") if (best := trace.best()) is None else trace.merit(best)
