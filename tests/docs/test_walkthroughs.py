"""The `sh` and `python` blocks of the tutorial and the recipes run as they are written.

The user's settings file keeps the runs short. `console` blocks install something or need a real key.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.model_server import ModelServer
from support.runs import column, rows

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
RECIPES = dict(each.split("\n", 1) for each in (ROOT / "docs/recipes.md").read_text().split("\n## ")[1:])
EDITS = {
    "    size = radius * 24.0": "    size = radius * 3.0",
    "    radius = 0.3": "    radius = 0.5",
    "def pack():": "def pack():  # again",
    "VALUE = 1": "VALUE = 2",
    "Answer briefly.": "Answer in digits.",
}


def blocks(text, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.S))


def follow(text):
    """Runs the text's commands in one shell, and returns what they print."""
    command = ["bash", "-e", "-o", "pipefail", "-c", blocks(text, "sh")]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=900)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout


def set_defaults(toml):
    Path(os.environ["XDG_CONFIG_HOME"], "evolog/settings.toml").write_text(f"workers = 1\n{toml}\n")


def an_edit(request):
    old = next(each for each in EDITS if each in request.user)
    return f"A plan.\n<<<<<<< SEARCH\n{old}\n=======\n{EDITS[old]}\n>>>>>>> REPLACE\n"


@pytest.fixture(autouse=True)
def users_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def model(monkeypatch):
    set_defaults("budget = 1\nnoise_repeats = 0\n[model]\ninput_price = 1\noutput_price = 1")
    with ModelServer(an_edit) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "a-dummy-key")
        yield


def test_the_tutorial():
    set_defaults("seed = 3\nnoise_repeats = 0")  # Its first mutation is a gain. Other seeds only take longer.
    printed = follow(TUTORIAL)
    assert "Ready to run." in printed and "x as fast (95%" in printed
    assert re.search(r"^\+    size = ", printed, re.M)
    assert "radius * 24.0\n" not in Path("evolog-example/geometry.py").read_text()
    before, after = re.findall(r"^\d+ pairs$", printed, re.M)[-2:]
    assert before == after


def test_speed_up_my_function(model, tmp_path):
    shutil.copytree(ROOT / "examples/repository", tmp_path, dirs_exist_ok=True)
    identity = "git config user.name User && git config user.email user@example.com"
    subprocess.run(f"git init -q && {identity} && git add *.py && git commit -qm Start", shell=True, check=True)
    printed = follow(RECIPES["Speed up my function"])
    assert "--edit geometry.py::close_pairs" in printed and "+    size = radius * 3.0" in printed
    assert "radius * 24.0" in Path("geometry.py").read_text()


def test_beat_a_record(model):
    follow(RECIPES["Beat a record"])
    assert "radius = 0.5" in Path("best.py").read_text()


def test_tune_a_prompt(model, capsys):
    given = {
        "train": [("1 + 1", "2"), ("2 + 2", "4")],
        "test": [("3 + 3", "6")],
        "my_model": lambda prompt, question: str(2 * int(question[0])) if "digits" in prompt else "many",
    }
    exec(blocks(RECIPES["Tune a prompt"], "python"), given)
    assert capsys.readouterr().out == "Answer in digits. 1.0 1.0\n"


def test_use_my_agent(monkeypatch, db):
    monkeypatch.setenv("EDITOR", "sed -i s/0.15/0.12/")
    follow(RECIPES["Use my agent"])
    assert Path(".agents/skills/evolog/SKILL.md").is_file()
    assert rows(db, "SELECT status, plan FROM candidates WHERE candidate = 1") == [("scored", "Use a lattice.")]


def test_run_overnight_and_find_out_why_it_stalled(model, db):
    printed = follow(RECIPES["Run overnight on a budget"] + RECIPES["Find out why a run stalled"])
    assert "undetermined" in printed
    assert rows(db, "SELECT search, status FROM runs") == [("auto", "finished"), ("map-elites", "finished")]


def test_move_from_openevolve(model, db):
    Path("initial_program.py").write_text("VALUE = 1\n")
    Path("evaluator.py").write_text(
        "import runpy\n\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['VALUE']}\n"
    )
    Path("config.yaml").write_text("max_iterations: 100\nprompt:\n  system_message: Raise the value.\n")
    (programs := Path("openevolve_output/checkpoints/checkpoint_1/programs")).mkdir(parents=True)
    (programs / "a.json").write_text(json.dumps({"id": "a", "code": "VALUE = 1\n", "metrics": {"combined_score": 1}}))
    follow(RECIPES["Move from OpenEvolve"])
    assert column(db, "SELECT best_score FROM runs ORDER BY seq") == [1, 2]
    assert Path("best_program.py").read_text() == "VALUE = 2\n"


def test_every_recipe_has_a_test():
    assert [title for title in RECIPES if f'RECIPES["{title}"]' not in Path(__file__).read_text()] == []
