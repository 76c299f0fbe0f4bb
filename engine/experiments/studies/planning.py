"""From a user's flags to the cells of a study. Whatever can be refused is refused here, before the log is written."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ....analysis.arms import BASELINE
from ....analysis.basins import MAX_RUNS, MIN_RUNS
from ....analysis.studies import Study, find_study, read_studies
from ....eventlog import events as ev
from ....eventlog.reader import Log, resolved
from ....words import counted
from ...config import configure, trust
from ...config.overrides import Overrides, differences, split_task, with_overrides
from ...config.plugins import locate
from ...config.user_file import user_settings
from ...errors import InputError
from ...policies.registry import Plugins
from ...runs.launch import LONGEST_NAME, validate_generators
from ...settings import DEFAULT_BUDGET, Settings, cores
from ...tasks.contract import LoadedTask
from .models import without_options_of

_SHARED = ("workers", "model_calls", "max_cost")
"""Settings of a run that a study has once, for all its runs together."""


@dataclass(frozen=True)
class Grid:
    """An empty dimension has one level: what `run` would use."""

    tasks: Sequence[str | LoadedTask] = ()
    models: Sequence[str] = ()
    searches: Sequence[str] = ()
    allocators: Sequence[str] = ()
    genes: Sequence[str] = ()
    mix: bool = False
    """The mixture of all the models is one more generator."""
    baseline: bool = True
    run_workers: int = 1
    repeats: int | None = None
    max_repeats: int | None = None


@dataclass(frozen=True)
class Recipe:
    """What the runs of one cell are launched with."""

    loaded: LoadedTask
    settings: Settings
    plugins: Plugins
    confirmed: Overrides = field(default_factory=dict)
    """The privileged settings that the user has given again on resuming."""


@dataclass(frozen=True)
class Plan:
    study: Study
    recipes: list[Recipe]
    is_new: bool
    notes: list[str]

    @property
    def follows_cluster(self) -> bool:
        return not self.study.terms.workers and any(each.settings.cluster for each in self.recipes)

    def capacity(self, slots: int = 0) -> tuple[int, int]:
        """How many evaluations and how many runs are live at once, if the cluster has that many slots."""
        terms = self.study.terms
        workers = max(1, slots) if self.follows_cluster else terms.workers or cores()
        return workers, max(1, (terms.model_calls or workers) // self.recipes[0].settings.workers)


def plan(grid: Grid, given: Overrides, db: Path | None, name: str | None = None) -> Plan:
    given, name, last_event = dict(given), *_place(db, name)
    usual = {key: value for key, value in user_settings().items() if key in ("workers", "model_calls")}
    terms = _terms(ev.StudyStarted(name, MIN_RUNS, MAX_RUNS, workers=0), grid, usual | given)
    given = {"seed": secrets.randbelow(2**31)} | given | {"workers": grid.run_workers, "model_calls": None}
    given.pop("max_cost", None)
    tasks: list[LoadedTask] = []
    for source in grid.tasks:
        loaded = source if isinstance(source, LoadedTask) else configure.load(source, None, None, given)
        tasks += [loaded] * all(loaded.task != each.task for each in tasks)
    given = {"genes.library_at": last_event} | split_task(given)[1]  # No repeat may learn from another.
    recipes = [recipe for loaded in tasks for recipe in _recipes(loaded, grid, given)]
    paying = sum(bool(each.settings.language_models) for each in recipes) * terms.repeats
    share = terms.max_cost / paying if paying and terms.max_cost is not None else None
    recipes = [Recipe(each.loaded, _bounded(each.settings, share), each.plugins) for each in recipes]
    cells = (ev.Cell(tasks.index(each.loaded), msgspec.to_builtins(each.settings)) for each in recipes)
    planned = ev.StudyPlanned(name, tuple(each.task for each in tasks), tuple(cells))
    return Plan(Study(planned, terms), recipes, True, [note for each in tasks for note in each.notes])


def plan_again(name: str | None, grid: Grid, given: Overrides, db: Path | None) -> Plan:
    """A recorded study, as far as this user stands behind its settings."""
    if grid.allocators or grid.genes or grid.mix or not grid.baseline or grid.run_workers != 1:
        raise _fixed("its grid")
    with Log(db) as log:
        study = find_study(log, name)
        tasks = [LoadedTask(task, {key: log.texts.raw(key) for key in task.texts()}) for task in study.plan.tasks]
        recorded = [msgspec.convert(cell.settings, Settings) for cell in study.plan.cells]
        known = {word for each in recorded for word in (*each.models, each.search)}
        if unknown_names := {*map(str.strip, grid.models), *map(locate, grid.searches)} - known:
            raise _fixed(f"its grid, which has no {min(unknown_names)}")
        recipes, notes = [], []
        for cell, settings in zip(study.plan.cells, recorded, strict=True):
            confirmed = _confirmed(settings, grid, given)
            inherited, dropped = trust.inherit(log, ev.NO_RUN, settings, confirmed, what=f"Study '{study.name}'")
            new, plugins = configure.changed(inherited, confirmed)
            free = {*trust.powers(settings), *trust.powers(new), "sandbox", "cluster_patience"}
            for change in differences(settings, new):
                if (key := change.partition(": ")[0]).removeprefix("per_") not in free:
                    raise _fixed(key)
            recipes.append(Recipe(tasks[cell.task], new, plugins, confirmed))
            notes += dropped
    if "max_cost" in given and study.terms.max_cost is None:
        raise _fixed("max_cost, as it was planned with none")
    terms = _terms(study.terms, grid, given)
    if terms.repeats < study.terms.repeats:
        repeats = counted(study.terms.repeats, "repeat")
        raise InputError(f"Study '{study.name}' has {repeats} already. --repeats is a total.")
    return Plan(replace(study, terms=terms), recipes, False, list(dict.fromkeys(notes)))


def _place(db: Path | None, name: str | None) -> tuple[str, int]:
    """A name that neither a study nor its runs would share with another, and the log's last event."""
    taken, last_event = set(), 0
    if resolved(db).exists():
        with Log(db) as log:
            taken = {*read_studies(log), *(run.rsplit(".", 2)[0] for run in log.run_names())}
            last_event = log.last_seq()
    if name is None:
        return next(each for number in count(1) if (each := f"study-{number}") not in taken), last_event
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME - 20:
        raise InputError(f"A study's name must be printable text of 1 to {LONGEST_NAME - 20} characters.")
    if name in taken:
        raise InputError(f"The name '{name}' is taken. Choose another, or go on with `evolog study --resume`.")
    return name, last_event


def _terms(former: ev.StudyStarted, grid: Grid, given: Overrides) -> ev.StudyStarted:
    keys = [key for key in _SHARED if key in given]
    checked = with_overrides(Settings(), {key: given[key] for key in keys}, {})
    repeats = grid.repeats or min(former.repeats, grid.max_repeats or former.repeats)
    if grid.max_repeats is not None and grid.max_repeats < repeats:
        raise InputError("--max-repeats cannot be less than --repeats.")
    most = grid.max_repeats or max(repeats, former.max_repeats)
    return replace(former, repeats=repeats, max_repeats=most, **{key: getattr(checked, key) for key in keys})


def _recipes(loaded: LoadedTask, grid: Grid, given: Overrides) -> Iterator[Recipe]:
    models = list(dict.fromkeys(name.strip() for name in grid.models))
    generators = [[name] for name in models] + [models] * (grid.mix and len(models) > 1)
    seen = set()
    for generator, level in product(generators or [[]], _levels(grid)):
        own = without_options_of({*models} - {*generator, given.get("guide")}, given)
        chosen = own | level | ({"models": generator} if generator else {})
        settings, plugins = configure.for_new_run(loaded.settings, chosen)
        validate_generators(loaded, settings)
        # `mutate` reads no prompt, so its gene modes are all one.
        kind = settings.models, settings.search, settings.allocator, not settings.prompted or settings.genes
        if kind not in seen:
            seen.add(kind)
            yield Recipe(loaded, settings, plugins)


def _levels(grid: Grid) -> list[dict[str, str]]:
    """What each generator is run with."""
    named = {"search": grid.searches, "allocator": grid.allocators, "genes": grid.genes}
    varied = {key: values for key, values in named.items() if values}
    levels = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    wants_baseline = grid.baseline and BASELINE not in map(locate, grid.searches)
    return levels + [levels[0] | {"search": BASELINE, "genes": "off"}] * wants_baseline


def _bounded(settings: Settings, share: float | None) -> Settings:
    """`mutate` too gets a number of candidates by default, since a minute is no equal budget."""
    if settings.language_models and share is not None:
        settings = replace(settings, max_cost=share)
    return replace(settings, budget=settings.candidate_limit if not settings.proposing_seconds else DEFAULT_BUDGET)


def _confirmed(settings: Settings, grid: Grid, given: Overrides) -> Overrides:
    own = without_options_of({*map(str.strip, grid.models)} - {*settings.language_models}, given)
    words = {key: value for key, value in own.items() if key not in _SHARED}
    words["workers"] = settings.workers  # Or else each run would follow a cluster that is new to it.
    if set(settings.models) <= set(map(str.strip, grid.models)):
        words["models"] = settings.models
    if settings.search in map(locate, grid.searches):
        words["search"] = settings.search
    return words


def _fixed(what: str) -> InputError:
    return InputError(f"A study's runs must be alike, so --resume cannot change {what}. Start a new study for that.")
