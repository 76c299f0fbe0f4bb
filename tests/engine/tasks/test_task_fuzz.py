"""Whatever a task's files hold, loading gives a task that the log can keep, or an `InputError`.

For a long run, set EXAMPLES to some thousands.
"""

import json
import math
import runpy
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.config.configure import for_new_run
from evolog.engine.errors import InputError
from evolog.engine.programs.regions import RegionError, bodies, find_regions, split_lines, with_bodies
from evolog.engine.tasks.competition import init_competition
from evolog.engine.tasks.evaluators import spec_of
from evolog.engine.tasks.formats.native_spec import NativeSpec
from evolog.engine.tasks.outcomes import from_verdict
from evolog.engine.tasks.workspace import BUNDLED
from support.tasks import load, write

EXAMPLES = 20
fuzz = settings(derandomize=True, max_examples=EXAMPLES, deadline=None, database=None)

NATIVE = {"task.toml": 'entry = "solve"', "program.py": "def solve(): 1", "checker.py": "", "d/a.csv": "a,b\n1,2\n"}
FORMATS = [
    {"initial_program.py": "", "evaluator.py": "def evaluate(): 1\ndef evaluate_stage1(): 1\ndef evaluate_stage2(): 1"},
    {"initial.py": "", "evaluate.py": "'--program_path --results_dir'"},
    {"statement.txt": "", "chk.cc": "", "testdata/1.in": ""},
]
TOML_KEYS = " ".join(NativeSpec.__struct_fields__)
TOML_KEYS += " name description settings settings.budget limits.seconds limits.memory_mb needs.read parameters.a"
YAML_KEYS = """max_iterations target_score llm.models llm.primary_model llm.primary_model_weight llm.api_base
    search.type prompt.system_message prompt.template_dir evaluator.timeout evaluator.cascade_thresholds time memory
    database.feature_bins database.feature_bins.a database.feature_dimensions job_config.time type checker subtasks
    job_config.extra_cmd_args.a evo_config.task_sys_msg evo_config.num_generations << ~"""


def one_of(text):
    return st.sampled_from(text.split("|"))


WORDS = one_of(
    "0|1|-1|0.5|1e999|inf|nan|true|2024-01-01|12:30:00|[]|{}|''|'solve'|'a:'|':'|'d'|'**'|'['|'.'|'../x'|'~x'|"
    rf"""'{{data}}{{a}}'|'program.py'|'checker.py'|"\u0000"|{"9" * 400}|'{"x" * 300}'"""
)
YAML_WORDS = one_of(
    r""".inf|.nan|~|0s|1k|2024-13-45|*a|"\ud800"|"\U99999999"|1:2:3|0x_|&a [1]|!!int ''|!!bool x|!!timestamp x|"""
    "!!set {a}|!!binary /w==|!!float 1:x|{name: a, weight: .nan}|{n_cases: -1}|{[1]: 2}"
)


def lines(keys, words, between):
    value = words | st.lists(words, max_size=3).map(lambda items: f"[{', '.join(items)}]")
    return st.dictionaries(st.sampled_from(keys.split()), value, max_size=3).map(
        lambda table: "".join(f"{key}{between}{item}\n" for key, item in table.items())
    )


def pieces(*words, most=30):
    return st.lists(st.sampled_from(words), max_size=most).map("".join)


def loads_or_is_refused(files, make=None):
    with tempfile.TemporaryDirectory() as scratch, suppress(InputError):
        folder = write(Path(scratch), {name: text.encode() for name, text in files.items()})
        if make:
            init_competition(folder, folder := folder / "task", **make)
        loaded = load(folder)
        task = loaded.task
        msgspec.msgpack.encode(task)
        try:
            spec_of(task)
        except InputError as error:
            pytest.fail(f"The task was recorded, and cannot be read back: {error}")
        for_new_run(loaded.settings, {})


@fuzz
@given(lines(TOML_KEYS, WORDS, " = ") | st.text())
def test_task_toml(text):
    loads_or_is_refused(NATIVE | {"task.toml": text + 'entry = "solve"' * ("entry" not in text)})


@fuzz
@given(st.sampled_from(FORMATS), lines(YAML_KEYS, WORDS | YAML_WORDS, ": ") | st.text())
def test_configs(files, text):
    loads_or_is_refused(files | {"config.yaml": text})


@fuzz
@given(lines("time extra_cmd_args num_generations task_sys_msg", WORDS | st.just("{1: {2}}"), "="))
def test_launch_scripts(text):
    loads_or_is_refused(FORMATS[1] | {"run_evo.py": f"f({text.replace(chr(10), ',')})"})


@fuzz
@given(pieces(*"*?[]!^-\\/ #\n\r\0éd", "**", "[:alpha:]", "a.csv", most=12))
def test_gitignore(text):
    loads_or_is_refused(NATIVE | {".gitignore": text})


@fuzz
@given(
    st.sampled_from(["train.csv", "test.csv", "sample_submission.csv", "answers.csv"]),
    st.sampled_from([",", ";", "\t"]),
    st.booleans(),
    pieces(*',,;\t"\n\n\r\0.019²', "id", "y", "nan", "1e999", "sep=", "0001-01-01", most=12),
    st.sampled_from([{}, {"time": "x"}, {"group": "x"}]),
)
def test_competitions(name, separator, is_appended, text, split):
    files = {"train.csv": "id,x,y\n" + "".join(f"{i},{i},{i % 2}\n" for i in range(9)), "test.csv": "id,x\n1,1\n"}
    files |= dict.fromkeys(("sample_submission.csv", "answers.csv"), "id,y\n1,0\n")
    files[name] = files[name].replace(",", separator) * is_appended + text
    loads_or_is_refused(files, {"metric": "auc", **split})


@fuzz
@given(pieces("# EVOLVE-BLOCK-START", "// evolve-block-end", "\n", "\n", "\r", "'", "x", "\ufeff", "\f"))
def test_markers(code):
    with suppress(RegionError):
        text, regions = split_lines(code), find_regions(code)
        assert with_bodies(text, regions, bodies(text, regions)) == text


NUMBERS = st.sampled_from([0, 1, -1, 3, 0.5, 1.0, True, False, 1e308, -1e308, 10**400, -(10**400), 1e-320])
JSON = st.recursive(
    NUMBERS | st.none() | st.sampled_from(["", "1", "nan", "UDDU"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["score", "box"]), inner),
    max_leaves=6,
)


@fuzz
@given(st.dictionaries(st.sampled_from(["score", "metrics", "feedback", "picture"]), JSON | st.floats()))
def test_verdicts(verdict):
    outcome = from_verdict(verdict)
    assert (outcome.status == "scored") == (outcome.score is not None and math.isfinite(outcome.score))
    msgspec.json.decode(outcome.picture or "0")


CHECKERS = {name: runpy.run_path(BUNDLED / name / "checker.py") for name in ("circle26", "polyomino", "knapsack")}
GRID = [[0.1 + 0.2 * i, 0.1 + 0.2 * j, 0.1] for i in range(5) for j in range(5)]


@fuzz
@given(JSON | st.lists(NUMBERS, min_size=3, max_size=4), NUMBERS)
def test_no_odd_value_lifts_a_bundled_score_past_what_is_possible(odd, number):
    knapsack = CHECKERS["knapsack"]
    for name, arguments, most in [
        ("circle26", [[*GRID, odd]], 2.5 + 0.05),
        ("polyomino", [[[0, 0, 0, 0], odd], [[[0, 0], [1, 1]], [[0, 0]]]], 75),
        ("knapsack", [[number] * 12, knapsack["instance"](0, 30), knapsack["reference"](0, 30)], 100),
    ]:
        with suppress(AssertionError, OverflowError):
            arguments = json.loads(json.dumps(arguments))
            score = CHECKERS[name]["check"](*arguments)["score"]
            if not 0 <= score <= most:
                pytest.fail(f"{name} gave {score}")
