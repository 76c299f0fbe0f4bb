"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ...paths import expanded
from . import completion

_F = TypeVar("_F", bound=Callable[..., Any])


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """The shell leaves the ~ in --db=~/runs.db alone."""
        return super().convert(expanded(value), param, ctx)


PATH = _Path(path_type=Path, readable=False)


class TakesText(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """No option has a blank in its name, so an SQL comment or a list item is text, though it starts with a dash."""
        return super().parse_args(ctx, [f" {each}" if re.match(r"-[^=\s]*\s", each) else each for each in args])


def all_of(*decorators: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def decorate(command: _F) -> _F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


common = all_of(
    click.option("--db", type=PATH, metavar="PATH", help="The log. Default: $EVOLOG_DB, else ./evolog.db."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."),
)
a_run = click.argument("run", required=False, shell_complete=completion.runs)

host_options = all_of(
    click.option("--python", metavar="PATH", help="The task's interpreter. Default: the active environment's."),
    click.option("--sandbox", metavar="NAME", help="auto, landlock, bubblewrap or none."),
    click.option("--allow-read", multiple=True, metavar="PATH", help="Let candidates read this path. Repeatable."),
    click.option("--allow-env", multiple=True, metavar="NAME", help="Pass this variable to candidates. Repeatable."),
    click.option("--allow-network", is_flag=True, default=None, help="Let candidates use the network."),
    click.option("--gpu", is_flag=True, default=None, help="Give each evaluation a GPU."),
    click.option("--cluster", metavar="ADDRESS", help="Evaluate on the workers of this Dask scheduler."),
    click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any setting. Repeatable."),
)
stop_rules = all_of(
    click.option("--budget", metavar="N", help="Candidates to propose. Default: 100, or a minute's worth of mutate."),
    click.option("--max-evals", metavar="N", help="Full evaluations, repeats and the final re-check included."),
    click.option("--max-cost", metavar="DOLLARS", help="Spend no more than this on models."),
    click.option("--max-time", metavar="TIME", help="Such as 90s, 30m or 2h."),
    click.option("--target", metavar="SCORE", help="Stop at this score."),
    click.option("--patience", metavar="N", help="Stop after this many paid candidates without a real gain."),
)
run_options = all_of(
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="NAME",
        help="mutate, external, PROVIDER/NAME or command:… Repeatable.",
    ),
    click.option(
        "--agent", "coder", metavar="NAME", help="A coding agent: claude, codex, opencode, pi or command:CMD."
    ),
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for the models."),
    click.option("--guide", metavar="NAME", help="The model for guidance and reflection. Default: the first."),
    click.option("--planner", metavar="NAME", help="A stronger model that writes ideas for --model to carry out."),
    click.option(
        "--search",
        metavar="NAME",
        shell_complete=completion.search_methods,
        help="The search method (default: auto), or a .py file with your own.",
    ),
    click.option(
        "--allocator",
        metavar="NAME",
        shell_complete=completion.allocators,
        help="How much evaluation each candidate gets.",
    ),
    click.option("--tune", metavar="MODE", help="Tune the best program's constants for free: auto, on or off."),
    click.option("--genes", metavar="MODE", help="off, use (the default), or evolve, which spends part of the budget."),
    stop_rules,
    click.option("--objective", "objectives", multiple=True, metavar="NAME:min", help="Or NAME:max. Repeatable."),
    click.option("--require", multiple=True, metavar="NAME<=X", help="A bound on a metric. Repeatable."),
    click.option("--min-gain", metavar="X", help="The least gain that counts, as a share of the best score."),
    click.option("--workers", metavar="N", help="Evaluations in flight. Default: one a core. 1 is sequential."),
    click.option("--model-calls", metavar="N", help="Model calls in flight. Default: as many as workers."),
    click.option("--seed", metavar="N", help="Default: a random one, which is recorded."),
    host_options,
)
task_arguments = all_of(
    click.argument("task", shell_complete=completion.tasks),
    click.argument("evaluator", required=False, type=PATH),
    click.option("--config", type=PATH, metavar="FILE", help="An OpenEvolve or SkyDiscover config.yaml."),
)
changed_task = all_of(
    click.option("--rescore", is_flag=True, help="Take the task as it is now, and evaluate every program again."),
    click.option("--keep-task", is_flag=True, help="Go on with the recorded task, whatever has changed since."),
)


_SETTING_OF = {"base_url": "model.base_url", "gpu": "task.gpu"}


def overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, by their `--set` keys."""
    from ...engine.config.overrides import parse_assignment
    from ...engine.config.values import Typed

    given: dict[str, Any] = dict(map(parse_assignment, flags.get("assignments", ())))
    for flag, value in flags.items():
        if flag != "assignments" and value not in (None, ()):
            given[_SETTING_OF.get(flag, flag)] = Typed(value) if isinstance(value, str) else value
    return given
