"""Generates the reference parts of the manual. `python tests/docs/reference.py` writes them into its pages."""

import ast
import inspect
import re
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import msgspec

from evolog.engine.models.model import ModelOptions
from evolog.engine.policies.registry import BUILT_IN, built_in, options_class
from evolog.engine.settings import HOST_SETTINGS, STOP_RULES, Settings
from evolog.tui.cli import COMMANDS, main, options

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)
SECTIONS = {"model", "per_model", "options"}
"""Fields of the settings that hold other settings."""
HOST = {*HOST_SETTINGS, "cluster_patience", "follow_cluster"}


def signatures(parameters):
    return {(each.opts[0], each.help) for each in parameters if isinstance(each, click.Option)}


def parameters_of(decorator):
    return click.command()(decorator(lambda: None)).params


SHARED = {
    "Takes the flags of all [settings](settings.md).": signatures(parameters_of(options.run_options)),
    "Takes the [host flags](settings.md#the-host).": signatures(parameters_of(options.host_options)),
}
COMMON = signatures(parameters_of(options.common))
FLAGS = {each.name: each.opts[0] for each in parameters_of(options.run_options)}


def markdown(text):
    """Flags in a help text become code."""
    return re.sub(r"`[^`]*`|(?<![\w-])(--[a-z][\w-]*)", lambda m: f"`{m[1]}`" if m[1] else m[0], " ".join(text.split()))


def command_entry(name, command):
    context = click.Context(command)
    if isinstance(command, click.Group):
        return "\n".join(command_entry(f"{name} {inner}", each) for inner, each in command.commands.items())
    own, text = signatures(command.params) - COMMON, markdown(command.help)
    for sentence, shared in SHARED.items():
        if shared <= own:
            own, text = own - shared, f"{text} {sentence}"
    records = [each.get_help_record(context) for each in command.params if signatures([each]) & own]
    bullets = "".join(f"- `{flag}`: {markdown(meaning.partition('  [')[0])}\n" for flag, meaning in records)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    return f"**`{usage}`** {text}\n" + f"\n{bullets}" * bool(bullets)


def field_docs(struct):
    """The string under each field, which Python does not keep."""
    found = {}
    for kind in reversed(struct.__mro__):
        if kind.__module__.startswith("evolog."):
            for field, after in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found[field.target.id] = " ".join(after.value.value.split())
    return found


def default_of(field):
    value = field.default
    if value in (None, (), "", msgspec.NODEFAULT):
        return ""
    if isinstance(value, tuple):
        return f"`{','.join(value)}`"
    return f"`{value}`".lower() if isinstance(value, bool | str) else f"{value:g}"


def setting_rows(struct, prefix="", keep=lambda name: True):
    docs = field_docs(struct)
    for field in msgspec.structs.fields(struct):
        if keep(field.name):
            assert field.name in docs, f"{struct.__name__}.{field.name} needs a docstring, for the manual"
            meaning, flag = docs[field.name], FLAGS.get(field.name) if struct is Settings else None
            for kind in (field.type, *get_args(field.type)):
                if get_origin(kind) is Literal:
                    meaning += f" One of {', '.join(f'`{each}`' for each in get_args(kind))}."
            key = f"`{prefix}{field.name}`" + f", `{flag}`" * bool(flag)
            yield f"| {key} | {'' if 'By default' in meaning else default_of(field)} | {meaning} |\n"


def table(rows):
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def policy_rows():
    first_names = {options_class(built_in(name)): name for name in reversed(BUILT_IN)}
    for name in BUILT_IN:
        if first_names[struct := options_class(built_in(name))] == name:
            yield from setting_rows(struct, f"{name}.")


PARTS = {
    "commands": lambda: "\n".join(
        command_entry(each, main.get_command(click.Context(main), each)) for each in COMMANDS
    ),
    "stop rules": lambda: table(setting_rows(Settings, keep=STOP_RULES.__contains__)),
    "search": lambda: table(setting_rows(Settings, keep=lambda name: name not in {*STOP_RULES, *HOST, *SECTIONS})),
    "host": lambda: table(setting_rows(Settings, keep=HOST.__contains__)),
    "models": lambda: table(setting_rows(ModelOptions, "model.")),
    "policies": lambda: table(policy_rows()),
}


def regenerated(page):
    return GENERATED.sub(lambda found: f"{found[1]}\n{PARTS[found[2]]()}\n{found[3]}", page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(regenerated(path.read_text()))
