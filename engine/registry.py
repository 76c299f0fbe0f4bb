"""The generators by name. Any other name is a language model's.

It lies below the settings and the models, which need to know what a generator can do and not how it works.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    home: str
    """Its class, as `module:name`. It is imported when a run first needs it."""
    reads_prompts: bool


DEFAULT_GENERATOR = "mutate"
ON_DEMAND = "external"
"""The generator of whatever is written outside evolog, and comes through `tell`."""
AGENT = "agent:"
"""Before a model's name, it stands for the run's coding agent, working with that model."""
TUNE = "tune"
"""The tuner's generator. Its candidates are free, and take nothing from the budget."""
GENERATORS = {
    ON_DEMAND: Entry("evolog.engine.generators.external:External", reads_prompts=True),
    DEFAULT_GENERATOR: Entry("evolog.engine.generators.mutate.generator:Mutate", reads_prompts=False),
    TUNE: Entry("evolog.engine.generators.tune.generator:Tune", reads_prompts=False),
}


def is_model(name: str | None) -> bool:
    return name is not None and name not in GENERATORS


def is_agent(name: str) -> bool:
    return name.startswith(AGENT)


def model_of(name: str) -> str:
    return name.removeprefix(AGENT)


def reads_prompts(name: str | None) -> bool:
    """Only such a generator can draft, debug, or follow advice. None is that of the initial program."""
    return name is not None and (name not in GENERATORS or GENERATORS[name].reads_prompts)
