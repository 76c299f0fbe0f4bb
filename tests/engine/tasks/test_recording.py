import json
import subprocess
import sys

import msgspec
import pytest

from evolog.engine.config.configure import for_new_run
from evolog.engine.errors import InputError
from evolog.engine.tasks import folder as folder_module
from evolog.engine.tasks import recording
from evolog.engine.tasks.loading import load_task, reload_task
from evolog.engine.tasks.scaffold import init_task
from evolog.eventlog.events.task import Task
from evolog.eventlog.writer import Writer
from support.tasks import as_saved_on_windows, initial, load, write

TASK = {
    "task.toml": 'description = "Find {size} things in {braces}."\nentry = "solve"\n[parameters]\nsize = 3\n',
    "program.py": "def solve():\n    return 1\n",
    "checker.py": "import helper\ndef check(answer):\n    return answer * len(open('cases/a.csv').read())\n",
    "helper.py": "NAMES = [f'weights_{i}.bin' for i in range(3)]\n",
    "cases/a.csv": "x,y\n1,2\n",
    "weights_1.bin": "1\n",
}
KEY = "sk-proj-4fJk29dLq8ZmX7vB3nR6tY1wC5hG0pAe"
RANDOM = "m3Xv8Kq2Ld9Tz4Rb7Wn1Pf6H"


def test_every_file_is_kept_and_private_ones_stay_out_of_the_log(tmp_path):
    outputs = [
        *(".git/config", "evolog.db", "evolog.db-wal", "evolog.db-index", "evolog.db-locks/run", "best.py"),
        *("env/pyvenv.cfg", "env/lib/x.py", "__pycache__/a.pyc", "openevolve_output/best/x.py", "big/x.bin"),
        *("results/programs.sqlite", "results/gen_1/main.py", "out/best/best_program_info.json"),
    ]
    plain, private = ["requests.log", "cities.db", "logs/a.txt", "best.npy"], [".weights", ".a/b", "cases/b.tmp"]
    ignoring = {".gitignore": "*.tmp\n", ".evologignore": "big/\n"}
    task = write(tmp_path, TASK | dict.fromkeys([*outputs, *plain, *private], "text") | ignoring)
    Writer(task / "shared.sqlite").close()
    loaded = load(task)
    assert loaded.task.files.keys() == {*TASK, *plain, *ignoring}
    assert loaded.task.data.keys() == {*private}
    assert loaded.notes == []


def test_what_is_left_out_is_named_where_it_may_matter(tmp_path):
    checker = {"checker.py": "open('target/tester')\n", "target/CACHEDIR.TAG": "", ".env": "A=1", ".git/config": ""}
    task = write(tmp_path / "task", TASK | checker)
    (task / "corpus").symlink_to(write(tmp_path / "corpus", {"a": "1"}))
    assert [note.split()[0] for note in load(task).notes] == [".env", "target", "corpus"]
    allowed = [note.rpartition("--allow-read ")[2] for note in load(task).notes]
    assert load_task(str(task), allow_read=allowed).notes == []


def test_git_rules_come_from_above_and_spare_tracked_files(tmp_path):
    files = {
        "kept.lock": "a",
        "dropped.lock": "b",
        ".tool": "d",
        "big/data.csv": "c",
        ".gitignore": "!\n[z-a]\n[[:alpha:]\n",
    }
    task = write(tmp_path / "repo/task", TASK | files)
    write(task.parent, {".gitignore": "*.lock\nbig/\n/scratch\n"})
    subprocess.run("git init -q && git add -f task/kept.lock task/.tool", shell=True, cwd=task.parent, check=True)
    assert load(task).task.files.keys() - TASK.keys() == {"kept.lock", ".tool", ".gitignore"}
    assert load(write(task.parent / "scratch", TASK)).task.files.keys() == TASK.keys()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.in", ["0.in", "c [1]/3.in", "c/1.in", "c/old/2.in"]),
        ("c/*.in", ["c/1.in", "c/old/2.in"]),
        ("c/**/*.in", ["c/1.in", "c/old/2.in"]),
        ("c", ["c/1.in", "c/old/2.in"]),
        ("c/o*", ["c/old/2.in"]),
        (".\\c [1]\\", ["c [1]/3.in"]),
    ],
)
def test_what_a_pattern_covers(tmp_path, pattern, expected):
    files = dict.fromkeys(("0.in", "c/1.in", "c/old/2.in", "c [1]/3.in"), "")
    assert load(write(tmp_path, TASK | files), inputs=pattern).task.spec["inputs"] == expected


def test_a_star_shows_candidates_no_subfolder_unasked(tmp_path):
    write(tmp_path, TASK | dict.fromkeys(("train.tsv", "secret/labels.tsv"), "1"))
    with pytest.raises(InputError, match=r"'\*\.tsv' in `readable` also covers secret/labels\.tsv"):
        load(tmp_path, readable="*.tsv")
    for meant in (["**/*.tsv"], ["*.tsv", "secret"], ["t*.tsv"]):
        assert "train.tsv" in load(tmp_path, readable=meant).task.files


def test_links_cannot_multiply_a_folder_without_end(tmp_path, monkeypatch):
    for level in range(25):
        (tmp_path / f"d{level}").mkdir()
        for name in "ab":
            (tmp_path / f"d{level}" / name).symlink_to(f"../d{level + 1}")
    monkeypatch.setattr(folder_module, "MAX_FILES", 200)
    assert len(load(write(tmp_path, TASK)).task.links) == 50
    with pytest.raises(InputError, match="more than 200 files"):
        load(tmp_path, readable="d0")


@pytest.mark.parametrize("line", ["# EVOLVE_BLOCK_START", "# evolve block begin"])
def test_a_mistyped_marker_gets_a_note(tmp_path, line):
    (note,) = load(write(tmp_path, TASK | {"program.py": f"{line}\ndef solve(): 1\n"})).notes
    assert note.startswith("All of program.py may change")


def test_a_parameter_may_be_named_like_a_setting_if_the_checker_takes_it(tmp_path):
    files = {"task.toml": TASK["task.toml"] + 'env = "a"\nseconds = 3', "checker.py": "def check(a, env, seconds): 1"}
    loaded = load(write(tmp_path, TASK | files), env="CartPole")
    assert loaded.task.spec["settings"]["parameters"]["env"] == "CartPole"
    assert loaded.notes == [
        "`seconds` under [parameters] only goes to the checker. As a limit, it belongs under [limits]."
    ]


@pytest.mark.parametrize(
    ("name", "text", "is_usable"),
    [
        ("config.yaml", f"llm:\n  api_key: {RANDOM}\n", False),
        ("tracker.json", f'{{"refresh_token": "{RANDOM}"}}', False),
        ("secrets.toml", "a = 'hunter2!'", False),
        ("deploy", f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{RANDOM * 3}\n", False),
        (".aws/config", "region = x", False),
        ("hf_token.txt", f"{RANDOM}\n", False),
        ("seed.txt", f"{RANDOM}\n", True),
        ("local.ini", "password = hunter22\n", True),
        ("upload.py", f"TOKEN = '{RANDOM}'\n", True),
        ("notes.md", f"Use {KEY} or postgres://me:hunter22@host/db\n", True),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_credential_never_reaches_the_log(tmp_path, name, text, is_usable):
    loaded = load(write(tmp_path, TASK | {name: text}))
    assert loaded.task.files.keys() == TASK.keys()
    assert (name in loaded.task.data, bool(loaded.notes)) == (is_usable, not is_usable)


def test_harmless_text_is_recorded_as_it_is(tmp_path):
    files = {
        "config.yaml": b"api_key: ${OPENAI_API_KEY}\r\nmax_tokens: 100000000\r\nsecret: your-secret-here\r\n",
        "lexer.py": b"token = next_token_of_the_line()\npassword = arguments.password\n",
        "corpus.csv": b"\xef\xbb\xbfa,b\r\n",
    }
    loaded = load(write(tmp_path, TASK | files))
    assert {name: loaded.contents[loaded.task.files[name]] for name in files} == files


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({"program.py": f"KEY = '{KEY}'\ndef solve(): 1\n"}, {}, "program.py holds"),
        ({"task.toml": TASK["task.toml"] + f'api_key = "{RANDOM}"'}, {}, "`api_key` holds"),
        ({"task.toml": TASK["task.toml"] + f'a = ["--token", "{RANDOM}"]'}, {}, "`a` holds"),
        ({}, {"size": KEY}, "`size` holds"),
    ],
)
def test_a_key_in_what_must_be_recorded_is_refused(tmp_path, change, overrides, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(write(tmp_path, TASK | change), **overrides)
    assert KEY not in str(refusal.value) and RANDOM not in str(refusal.value)


def test_large_data_is_held_by_reference(tmp_path):
    parts = {f"cases/{i}.bin": bytes([i]) * 900_000 for i in range(12)}
    loaded = load(write(tmp_path, TASK | parts | {"weights_2.bin": bytes(2 << 20)}))
    assert {*loaded.task.files, *loaded.task.data} == {*TASK, *parts, "weights_2.bin"}
    assert "weights_2.bin" in loaded.task.data and sum(map(len, loaded.contents.values())) <= 8 << 20


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        ({"program.py": "def solve():\n    return 2\n"}, True),
        ({"README.md": "Prose.", "best.py": "x = 1", "report.html": ""}, True),
        ({"prompts/system.md": "Be brief."}, True),
        ({"task.toml": TASK["task.toml"].replace("Find", "Seek") + "[limits]\nseconds = 3\n"}, True),
        (as_saved_on_windows({name: TASK[name] for name in ("task.toml", "program.py", "checker.py")}), True),
        (as_saved_on_windows({"cases/a.csv": TASK["cases/a.csv"]}), False),
        ({".weights": "1"}, False),
        ({"task.toml": TASK["task.toml"].replace("3", "4")}, False),
        ({"task.toml": 'direction = "minimize"\n' + TASK["task.toml"]}, False),
        ({"checker.py": TASK["checker.py"] + "x = 1\n"}, False),
        ({"helper.py": TASK["helper.py"] + "x = 1\n"}, False),
        ({"cases/a.csv": "x,y\n1,3\n"}, False),
        ({"cases/new.csv": ""}, False),
        ({"weights_1.bin": "2\n"}, False),
    ],
)
def test_the_fingerprint_covers_what_decides_scores(tmp_path, change, is_same):
    before = load(write(tmp_path / "a", TASK)).task.fingerprint
    assert (load(write(tmp_path / "é b", TASK | change)).task.fingerprint == before) == is_same


def test_a_file_has_one_fingerprint_whether_or_not_the_log_keeps_it(tmp_path):
    task = write(tmp_path, as_saved_on_windows(TASK))
    assert load(task, data="cases").task.fingerprint == load(task).task.fingerprint
    assert initial(load(task)) == TASK["program.py"]


def test_objectives_are_read_in_their_order(tmp_path):
    toml = TASK["task.toml"] + '[objectives]\nseconds = "Minimize"\naccuracy = "max"'
    settings, _ = for_new_run(load(write(tmp_path, TASK | {"task.toml": toml})).settings, {})
    assert settings.objectives == ("seconds:min", "accuracy:max")


def test_a_folder_too_large_to_copy_stays_whole_and_out_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_COPIED_FILES", 20)
    images = {f"images/{i}.txt": "1" for i in range(30)}
    assert load(write(tmp_path, TASK | images)).task.data.keys() == images.keys()


def test_overrides_reach_parameters_and_survive_a_reload(tmp_path):
    loaded = load(write(tmp_path / "task", TASK | {"Prompts/System.MD": "Be brief."}), size="7", seconds="2")
    task = msgspec.json.decode(msgspec.json.encode(loaded.task), type=Task)
    assert task == loaded.task == reload_task(task).task
    assert task.description == "Find 7 things in {braces}."
    assert loaded.contents[task.templates["system"]] == b"Be brief."
    again = reload_task(task, {"task.limits.memory_mb": 99}).task.spec["settings"]
    assert (again["parameters"], again["limits"]["seconds"], again["limits"]["memory_mb"]) == ({"size": 7}, 2, 99)
    (tmp_path / "task").rename(tmp_path / "moved")
    assert reload_task(task) is None


@pytest.mark.parametrize(
    ("toml", "overrides", "message"),
    [
        (None, {"sise": 2}, "Did you mean 'task.size'"),
        (None, {"size": "many"}, "must be like 3"),
        (None, {"seconds": -1}, "seconds"),
        ('entry = "solve"\ndirektion = "minimize"', {}, "Did you mean 'direction'"),
        ('entry = "solve"\nseconds = 3', {}, r"belongs under \[limits\]"),
        ('[limits]\nentry = "solve"', {}, "belongs at the top"),
        ('entry = "solv"', {}, "Did you mean 'solve'"),
        ("entry = solve", {}, "not valid TOML"),
        ("x = " + "[" * 5000, {}, "not valid TOML"),
        ('entry = "solve"\nparameters.most = inf', {}, "parameters.most` must be a finite"),
        ('readable = ["data\\cases"]', {}, "write a path with /"),
        ('entry = "solve"\n[parameters]\nseconds = 3', {}, r"sets nothing.*belongs under \[limits\]"),
        ('entry = "solve"\n[parameters]\nnoisy = true', {}, "sets nothing.*belongs at the top"),
        ('entry = "solve"\n[objectives]\nsize = "low"', {}, '"min" or "max"'),
        ("", {}, "Say how a candidate runs"),
        ('entry = "solve"\nchecker = "../checker.py"', {}, "inside the task's folder"),
        ('entry = "solve"\nreadable = ["*.py"]', {}, "covers checker.py"),
        ('entry = "solve"\nreadable = ["nothing"]', {}, "matches no file"),
        ('entry = "solve"\nfidelities = [{ n = 1 }]', {}, "Unknown parameter 'n'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_a_message_that_names_it(tmp_path, toml, overrides, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, TASK | ({} if toml is None else {"task.toml": toml})), **overrides)


def test_other_mistakes(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'circle26'"):
        load_task("circles26")
    with pytest.raises(InputError, match="is not a task"):
        load(tmp_path)
    with pytest.raises(InputError, match=r"program\.py: EVOLVE-BLOCK-START on line 1 is never closed"):
        load(write(tmp_path, TASK | {"program.py": "# EVOLVE-BLOCK-START\ndef solve(): 1\n"}))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(write(tmp_path, {"task.toml": TASK["task.toml"].encode("utf-16")}))
    with pytest.raises(InputError, match="holds a FILE header"):
        load(write(tmp_path, TASK | {"helper.py": "# ===== FILE: a ====="}), program=["program.py", "helper.py"])
    for name in ("~nobody-at-all/task", "a/" + "x" * 300):
        with pytest.raises(InputError):
            load(name)


def test_init_never_overwrites(tmp_path):
    write(tmp_path, {"checker.py": "mine"})
    with pytest.raises(InputError, match="exists already"):
        init_task(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["checker.py"]


def test_loading_runs_nothing_and_imports_no_numpy(tmp_path):
    task = write(tmp_path, TASK | {"checker.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    script = (
        "import sys, json; from evolog.engine.tasks.loading import *\n"
        f"[load_task(name) for name in [*bundled_tasks(), {str(task)!r}]]; print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert not {"numpy", "sklearn"} & set(modules)
    assert not (tmp_path / "ran").exists()
