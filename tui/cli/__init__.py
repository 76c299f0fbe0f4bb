"""The `evolog` command. A command's module is imported only when it is needed, which keeps start-up quick."""

import gc
import io
import sys
from pkgutil import resolve_name
from typing import Any

import click

from ...engine.errors import InputError, SetupError, unknown
from ...engine.models.secrets import redact
from ...eventlog.errors import LogError, WrongLog
from ..text import literal

COMMANDS = {
    "run": "running:run",
    "optimize": "optimize:optimize",
    "resume": "running:resume",
    "fork": "running:fork",
    "watch": "watching:watch",
    "pause": "steering:pause",
    "stop": "steering:stop",
    "hint": "steering:hint",
    "ask": "ask_tell:ask",
    "tell": "ask_tell:tell",
    "skill": "ask_tell:skill",
    "runs": "listing:runs",
    "show": "showing:show",
    "best": "best:best",
    "grep": "grep:grep",
    "blame": "blame:blame",
    "diff": "diff:diff",
    "costs": "costs:costs",
    "replay": "auditing:replay",
    "verify": "auditing:verify",
    "sql": "sql:sql",
    "backtest": "backtest:backtest",
    "genes": "genes:genes",
    "diagnose": "diagnose:diagnose",
    "study": "study:study",
    "compare": "compare:compare",
    "report": "report:report",
    "import": "exchange:import_",
    "export": "exchange:export",
    "init": "tasks:init",
    "check": "tasks:check",
    "doctor": "doctor:doctor",
}
_OPENEVOLVE_FLAGS = {
    "--iterations": "--budget",
    "-i": "--budget",
    "-c": "--config",
    "--output": "--db",
    "--primary-model": "--model",
    "--secondary-model": "--model",
}
"""Those whose counterpart is spelled too differently to be suggested by likeness."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise unknown("command", cmd_name, COMMANDS)
        command: click.Command = resolve_name(f"{__name__}.{COMMANDS[cmd_name]}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except click.NoSuchOption as error:
            if ctx.invoked_subcommand == "run" and (ours := _OPENEVOLVE_FLAGS.get(error.option_name)):
                raise click.UsageError(f"For OpenEvolve's {error.option_name}, use {ours}.", error.ctx) from None
            raise
        except BrokenPipeError:
            raise
        except (InputError, SetupError, LogError, OSError, UnicodeError) as error:
            click.echo(f"Error: {literal(redact(str(error)))}", err=True)
            ctx.exit(2 if isinstance(error, InputError | WrongLog | UnicodeError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="evolog")
def main() -> None:
    """Improve programs by LLM-driven search. Try: evolog run circle26"""
    gc.set_threshold(20_000)  # Imports and logs make many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A character that the terminal lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
