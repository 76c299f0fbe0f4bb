import os
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.config import configure
from evolog.engine.config.overrides import parse_assignment, without_effect
from evolog.engine.config.values import parse_duration
from evolog.engine.errors import InputError
from evolog.engine.models.model import ModelOptions
from evolog.engine.policies.registry import BUILT_IN, built_in, options_class
from evolog.engine.settings import Settings
from support.capped import capped

LOCAL = "http://127.0.0.1:9/v1"


def settings_from(*assignments, task=None):
    return configure.for_new_run(task or {}, dict(map(parse_assignment, assignments)))[0]


def write_own(text):
    path = Path(os.environ["XDG_CONFIG_HOME"], "evolog", "settings.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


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
        ("model.temperature=7", "a number <= 2"),
        ("edit=patch", "rewrite"),
        ("max_time=soon", "90s"),
        ("python=/no/such/python", "--python"),
        ("Evolution.final_temperature=1", "fit together"),
        ("budget", "KEY=VALUE"),
        ("mutate.x=1", "settings.md lists"),
        ("mutate.weight=2", "'model.mutate.weight'"),
        ("mcts.x=1", "children"),
        ("max_time=1h30", "1h30m"),
        ("max_time=1.5.2", "not a duration"),
        ("max_cost=$5", "Expected a number."),
        ('models=[" "]', "blank"),
        ("python=~no-such-user/python", "--python"),
        ("allow_env=HOME=/root", "without its value"),
        (f"model.max_tokens={2**63}", "64 bits"),
        pytest.param('model.extra={"a":' + "[" * 16 + "1" + "]" * 16 + "}", "16 deep", id="deep"),
        pytest.param("agent.strategy=" + "x" * 100_000, "100,000", id="long"),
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
    write_own("\ufeffbudget = 2\r\nworkers = 2\r\n[model]\r\ntemperature = 0.5\r\n[model.other]\r\ncontext = 9")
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
    local = settings_from("models=qwen", f"model.base_url={LOCAL}")
    for models in (["llama"], ["mutate"]):
        assert configure.changed(local, {"models": models})[0].model == local.model
    for models in (["openai/gpt-5"], ["openai/gpt-5", "mutate"]):
        assert configure.changed(local, {"models": models})[0].model == {}


@pytest.mark.parametrize(("models", "url"), [("", LOCAL), ('models = "qwen"', None), ('models = "openai/a"', LOCAL)])
def test_the_server_in_the_users_file_is_left_only_with_that_files_models(models, url):
    write_own(f'{models}\n[model]\nbase_url = "{LOCAL}"')
    assert settings_from("models=openai/b").model.get("base_url") == url


def test_a_key_means_the_same_however_it_is_spelled():
    write_own('Search = "mcts"\n[map_elites]\nbins = {size = 3}')
    found = settings_from("Models=openai/x", f"Model.Base-URL={LOCAL}")
    assert (found.search, found.model) == ("mcts", {"base_url": LOCAL})
    assert found.options == {"map-elites": {"bins": {"size": 3}}}
    assert settings_from("SEARCH=greedy").search == "greedy"


def test_none_clears_a_list_and_a_table():
    write_own('allow_env = ["A"]\n[model.extra]\nseed = 1')
    found = settings_from("allow_env=none", "model.extra=None")
    assert (found.allow_env, found.model) == ((), {"extra": {}})


@pytest.mark.parametrize(
    "assignment",
    ['model.extra={"a": "KEY"}', f"model.base_url={LOCAL}/KEY", "guide=command:ask KEY", "allow_env=KEY", "seed=KEY"],
)
def test_no_setting_holds_a_key_and_no_refusal_repeats_it(monkeypatch, assignment):
    monkeypatch.setenv("MY_API_KEY", "opensesame123")
    with pytest.raises(InputError) as refusal:
        settings_from(assignment.replace("KEY", "opensesame123"))
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize(("search", "idle"), [("greedy", ["mcts", "adaptive"]), ("mcts", ["greedy", "adaptive"])])
def test_options_of_a_policy_that_is_not_in_use_are_pointed_out(search, idle):
    flags = (f"search={search}", "MCTS.children=2", "greedy.drafts=2", "adaptive.margin=3", "model.weight=2")
    notes = without_effect(dict(map(parse_assignment, flags)), settings_from(*flags))
    assert [note.split()[-1].rstrip(".") for note in notes] == idle


def test_a_fault_says_whose_settings_it_is_in():
    with pytest.raises(InputError, match="task's settings: budget"):
        settings_from(task={"budget": "many"})
    write_own("models = 3")
    for flags in ((), ("models=x",)):
        with pytest.raises(InputError, match=r"settings\.toml: models"):
            settings_from(*flags)


def test_the_users_file_has_limits():
    write_own("")
    causes = capped("""
from evolog.engine.errors import InputError
from evolog.engine.config.user_file import user_settings
from evolog.paths import config_folder
deep = "[" + "a." * 200 + "a]\\n" + "".join(f"{'b.' * 200}c{i} = 1\\n" for i in range(20))
for text in ("#" * 2**16, "#" * (2**16 + 1), "a." * 30_000 + "a = 1", "a = " + "[" * 60_000, deep):
    (config_folder() / "settings.toml").write_text(text)
    try:
        print(len(user_settings()))
    except InputError as error:
        print(str(error).rpartition(": ")[2])
""")
    refusals = ["it is larger than 64 KB.", "a line has more than 200 dots.", "it is nested too deeply."]
    assert causes.splitlines() == ["0", *refusals, "20"]


KEYS = [
    *Settings.__struct_fields__,
    *(f"model.{field}" for field in ModelOptions.__struct_fields__),
    *(f"{name}.{field}" for name in BUILT_IN for field in options_class(built_in(name)).__struct_fields__),
]
PIECES = '0|1|-1|.5|e9|e999|9999999999999999999|nan|none|true|x|h|,|[|]|{|}|"|:|"a":|/|http://|mcts|é| |\0|\udcff'
VALUES = st.lists(st.sampled_from(PIECES.split("|")), max_size=5).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from(KEYS) | VALUES, VALUES)
def test_any_assignment_gives_settings_that_can_be_recorded_or_an_input_error(key, value):
    try:
        found = settings_from(f"{key}={value}")
    except InputError:
        return
    for codec in (msgspec.json, msgspec.msgpack):
        assert codec.decode(codec.encode(found), type=Settings) == found
