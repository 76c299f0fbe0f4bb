import os
from pathlib import Path

import pytest

from evolog.engine import configure
from evolog.engine.errors import InputError
from evolog.engine.overrides import parse_assignment, parse_duration


def settings_from(*assignments, task=None):
    return configure.for_new_run(task or {}, dict(map(parse_assignment, assignments)))[0]


def test_set_reaches_every_kind_of_setting():
    settings = settings_from(
        *("budget=12", "Max-Time=1h30m", "target=-1e-3", "allow_env=A, B", "allow_network=True", "sandbox=none"),
        *("models=gpt-4.1,mutate", "model.temperature=1", "model.gpt-4.1.weight=3", "best-of-n.n=2", "edit=Diff"),
    )
    assert (settings.budget, settings.max_time, settings.target, settings.edit) == (12, 5400, -0.001, "diff")
    assert (settings.allow_env, settings.allow_network, settings.sandbox) == (("A", "B"), True, "none")
    options = settings.model_options("gpt-4.1")
    assert (options.temperature, options.weight, settings.model_options("mutate").weight) == (1, 3, 1)
    assert settings.options["best-of-n"]["n"] == 2


@pytest.mark.parametrize(
    ("assignment", "advice"),
    [
        ("budgte=3", "'budget'"),
        ("model.temprature=1", "'model.temperature'"),
        ("temperature=1", "'model.temperature'"),
        ("best-of-n.contxt=1", "'best-of-n.context'"),
        ("search=best-of-m", "'best-of-n'"),
        ("allocator=ful", "'full'"),
        ("model.mutaet.weight=2", "'mutate'"),
        ("budget=-1", ">= 0"),
        ("budget=many", "whole number"),
        ("budget=1e99", "whole number"),
        ("seed=99999999999999999999999", "<="),
        ("workers=0", ">= 1"),
        ("target=nan", "finite"),
        ("model.temperature=7", "from 0 to 2"),
        ("edit=patch", "rewrite"),
        ("max_time=soon", "90s"),
        ("python=/no/such/python", "--python"),
        ("Evolution.final_temperature=1", "fit together"),
        ("budget", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_says_what_to_do(assignment, advice):
    with pytest.raises(InputError) as refusal:
        settings_from(assignment)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("30m", 1800), ("2H", 7200), ("1.5", 1.5), ("1d 1s", 86401)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_flags_beat_the_users_file_which_beats_the_task():
    path = Path(os.environ["XDG_CONFIG_HOME"], "evolog", "settings.toml")
    path.parent.mkdir(parents=True)
    path.write_bytes(
        "\ufeffbudget = 2\r\nworkers = 2\r\n[model]\r\ntemperature = 0.5\r\n[model.other]\r\ncontext = 9".encode()
    )
    settings = settings_from("budget=3", task={"budget": 1, "workers": 1, "seed": 1})
    assert (settings.budget, settings.workers, settings.seed, settings.model) == (3, 2, 1, {"temperature": 0.5})


@pytest.mark.parametrize(
    "suggestion",
    [
        {"models": ["command:touch x"]},
        {"guide": " command:touch x"},
        {"search": "method.py"},
        {"sandbox": "none"},
        {"python": "./python"},
        {"allow_read": ["/"]},
        {"model.output_price": 0},
        {"model.base_url": "http://127.0.0.1:9/v1"},
        {"models": ["m"], "model.m.api_key_env": "OTHER_KEY"},
    ],
)
def test_a_task_cannot_give_what_only_the_user_may(suggestion):
    with pytest.raises(InputError, match="A task may not"):
        settings_from(task=suggestion)


def test_a_providers_model_leaves_the_earlier_server_behind():
    local = settings_from("models=qwen", "model.base_url=http://127.0.0.1:9/v1")
    assert configure.changed(local, {"models": ["llama"]})[0].model == local.model
    assert configure.changed(local, {"models": ["openai/gpt-5"]})[0].model == {}
