"""Tasks just past each limit, and nasty ones just under it, loaded under a cap on memory and time."""

import json

from support.capped import capped
from support.tasks import write

NATIVE = {"task.toml": 'entry = "solve"\n', "program.py": "def solve(): 1\n", "checker.py": "", "spare.txt": ""}
FOREIGN = {"initial_program.py": "x = 1\n", "evaluator.py": "def evaluate(path): 1\n"}
SHINKA = {"initial.py": "x = 1\n", "evaluate.py": "'--program_path --results_dir'\n"}
COMPETITION = {
    "train.csv": "id,y\n" + "".join(f"{i},{i}\n" for i in range(9)),
    "sample_submission.csv": "id,y\n1,0\n",
}
LOADS = "loads"


def toml(text, files=None):
    return NATIVE | {"task.toml": NATIVE["task.toml"] + text} | (files or {})


def config(text):
    return FOREIGN | {"config.yaml": text}


def doubling(line, last):
    return "a0: &a0 {x: 1}\n" + "".join(line.format(i + 1, i) + "\n" for i in range(40)) + last


def wide(columns):
    header = ",".join(f"c{i}" for i in range(columns))
    rows = "".join(f"{i}{',1' * columns},{i}\n" for i in range(5))
    return COMPETITION | {"train.csv": f"id,{header},target\n{rows}", "test.csv": f"id,{header}\n1{',1' * columns}\n"}


def shapes():
    names = [f"cases/{i}.in" for i in range(2000)]
    numbers, rows = ",".join(map(str, range(70_000))), "".join(f"{i},0\n" for i in range(9))
    chain = {f"m{i}.py": f"import m{i + 1}" for i in range(100)}
    return {
        "large task.toml": (toml("#" * (1 << 20)), "limit of 1 MB"),
        "dotted key": (toml("a." * 400_000 + "a = 1"), "16 deep"),
        "dotted key inline": (toml("x = {" + '"a" . ' * 150_000 + "a = 1}"), "16 deep"),
        "17 deep": (toml("parameters." + "a." * 15 + "a = 1"), "16 deep"),
        "16 deep": (toml("parameters." + "a." * 14 + "a = 1"), LOADS),
        "nested arrays": (toml("parameters.a = " + "[" * 400 + "]" * 400), "16 deep"),
        "long number": (toml("cases = " + "9" * 5000), "not valid TOML"),
        "long hexadecimal": (toml("parameters.a = 0x" + "f" * 5000), "64 bits"),
        "description bomb": (
            toml(f'description = "{"{description}" * 9999}"', {"description.md": "x" * 10**6}),
            "1 MB",
        ),
        "many previews": (toml(f'description = "{"{packages}" * 2000}"'), LOADS),
        "many names": (toml(f"inputs = {json.dumps(names)}", dict.fromkeys(names, "")), LOADS),
        "101 wildcards": (toml(f"readable = {json.dumps([f'p{i}*' for i in range(101)])}"), "100 wildcards"),
        "chain of imports": (NATIVE | chain | {"checker.py": "import m0"}, LOADS),
        "long import": (NATIVE | {"checker.py": f"from {'a' * 400_000} import {numbers}"}, LOADS),
        "wildcards in code": (NATIVE | {"checker.py": "".join(f"'a{i}*b*c*d'\n" for i in range(20_000))}, LOADS),
        "key-like config": (NATIVE | {"a.cfg": "secret=$" * 50_000}, LOADS),
        "marker-like line": (NATIVE | {"program.py": "#" * 300_000 + "\ndef solve(): 1"}, LOADS),
        "33 folders deep": (NATIVE | {"d/" * 33 + "f": ""}, "32 folders deep"),
        "32 folders deep": (NATIVE | {"d/" * 32 + "f": ""}, LOADS),
        "large .gitignore": (NATIVE | {".gitignore": "#" * (1 << 20) + "\n"}, "1 MB"),
        "starry rule": (NATIVE | {".gitignore": "*a" * 20 + "b", "a" * 200: ""}, LOADS),
        "most rules": (NATIVE | {".gitignore": "".join(f"*.x{i}\n" for i in range(2000))}, LOADS),
        "line of imports": (FOREIGN | {"evaluator.py": "from " + " import " * 100_000}, "must define"),
        "alias bomb": (config(doubling("a{0}: &a{0} [*a{1}, *a{1}]", "search: {type: *a40}")), "20,000"),
        "merge bomb": (config(doubling("a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}", "")), "20,000"),
        "repeated text": (config(f"a: &a {'x' * 500_000}\nsearch: {{type: [{'*a,' * 5000}]}}"), "20,000"),
        "long key": (config(f"? {'k' * 50_000}\n: {{{','.join(map(str, range(1000)))}}}"), "1,000 characters"),
        "many values": (config(f"a: [{'1,' * 500_000}]"), "20,000"),
        "nested lists": (config("a: " + "[" * 500_000), "16 deep"),
        "sexagesimal": (config("a: 1" + ":1" * 50_000), "1,000 characters"),
        "one constant, often": (
            SHINKA | {"run_evo.py": f"x = [{'1,' * 20_000}]\nf({','.join(f'k{i}=x' for i in range(9000))})"},
            LOADS,
        ),
        "long id": (COMPETITION | {"sample_submission.csv": f"id,y\n{'9' * 5000},0\n{rows}"}, LOADS),
        "many columns": (wide(10_000), LOADS),
    }  # fmt: skip


SCRIPT = """
import json, pathlib
from evolog.engine.errors import InputError
from evolog.engine.tasks.competition import init_competition
from evolog.engine.tasks.loading import load_task

def attempt(folder):
    try:
        if (folder / "train.csv").exists():
            init_competition(folder, folder := folder / "task", "rmse")
        load_task(str(folder))
    except InputError as error:
        return str(error).replace(str(folder), "")
    return "loads"
"""


def test_each_shape_loads_or_is_refused_cheaply(tmp_path):
    cases = shapes()
    folders = [str(write(tmp_path / name, {file: text.encode() for file, text in files.items()}))
               for name, (files, _) in cases.items()]  # fmt: skip
    said = json.loads(capped(f"{SCRIPT}\nprint(json.dumps([attempt(pathlib.Path(each)) for each in {folders}]))"))
    assert {
        name: text for (name, (_, wanted)), text in zip(cases.items(), said, strict=True) if wanted not in text
    } == {}
