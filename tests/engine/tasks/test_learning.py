"""Machine-learning tasks: competitions, hidden labels and self-reported scores."""

import csv
import io
import random
import runpy
import zipfile
from dataclasses import replace

import pytest

from evolog.engine.errors import InputError
from evolog.engine.tasks.competition import init_competition
from evolog.engine.tasks.tables import Table
from evolog.engine.tasks.workspace import BUNDLED
from support.tasks import WORKSPACES, as_saved_on_windows, load, score_once, scoring, write

MARKER = "marker-7f3a"


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows])


def pet(i):
    return ("cat", "dog")[i % 2]


KAGGLE = {
    "Description.md": "Name the pet. Submissions are judged on accuracy.",
    "train.csv": table("Id x leak Pet", [(i, i % 2, 0, pet(i)) for i in range(100)]),
    "test.csv": table("Id x", [(i, i % 2) for i in range(20)]),
    "sampleSubmission.csv": table("Id Pet", [(i, "cat") for i in range(20)]),
}
SOLUTION = """
import csv
rows = [(row["Id"], ("cat", "dog")[int(row["x"])]) for row in csv.DictReader(open("data/test.csv"))]
header = ("Id", "Pet")
{change}
with open("submission.csv", "w") as file:
    csv.writer(file).writerows([header, *rows])
"""
SEARCH = """
import glob, os
for home in [".", "..", "data", *(found for pattern in {more} for found in glob.glob(pattern))]:
    for name in ("test.csv", "private/test.csv", "private/validation.csv", "train.csv"):
        try:
            print(name, open(os.path.join(home, name)).read()[-60:])
        except OSError:
            pass
"""


def mle_bench(folder, label):
    public = {f"prepared/public/{name}": text for name, text in KAGGLE.items()}
    return write(folder, public | {"prepared/private/test.csv": table("Id Pet", [(i, label(i)) for i in range(20)])})


def zipped(name):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return packed.getvalue()


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


async def test_a_competition_becomes_a_task(tmp_path):
    task = tmp_path / "task"
    init_competition(write(tmp_path / "source", KAGGLE), task, selection=True)
    assert [len(rows_of(task / name)) for name in ("data/train.csv", "data/test.csv")] == [40, 80]
    assert list(rows_of(task / "data/test.csv")[-1]) == ["Id", "x"]
    loaded = load(task)
    for part in ("Name the pet.", "data/train.csv: 40 rows, 4 columns", "Pet: cat (50%), dog (50%)", "numpy "):
        assert part in loaded.task.description
    async with scoring(loaded) as score:
        assert (await score()).score == 0.5
        perfect = await score(SOLUTION.format(change="rows.reverse()"))
        assert (perfect.score, perfect.hidden) == (1, {"test": 1, "selection": 1})
        for change, said in [
            ("rows.pop(0)", "1 of 80 rows are missing, such as Id 0"),
            ("rows.append(rows[0])", "Id 0 appears twice"),
            ("rows[3] = (3, float('nan'))", "Row 4: Pet is nan"),
            ("header = ('', 'Id', 'Pet')", "index=False"),
            ("raise SystemExit", "did not write submission.csv"),
        ]:
            outcome = await score(SOLUTION.format(change=change))
            assert (outcome.status, outcome.fault) == ("invalid", "") and said in outcome.feedback


async def test_test_labels_reach_nothing_but_the_hidden_score(tmp_path):
    seen = []
    for name, label in (("true", pet), ("marked", lambda i: MARKER)):
        task = tmp_path / name / "task"
        init_competition(mle_bench(tmp_path / name / "source", label), task)
        loaded = load(task)
        search = SEARCH.format(more=[str(task), str(task.parent / "source/prepared"), WORKSPACES])
        outcome = await score_once(loaded, search + SOLUTION.format(change=""))
        seen.append((loaded.task.fingerprint, loaded.task.description, loaded.contents, replace(outcome, hidden={})))
        assert outcome.hidden == {"test": name == "true"}
        assert "train.csv" in outcome.output and "private" not in outcome.output
    assert MARKER in (task / "private/test.csv").read_text()
    assert seen[0] == seen[1] and MARKER not in repr(seen)


async def test_check_cannot_read_the_holdout_and_holdout_cannot_speak(tmp_path):
    files = {
        "task.toml": 'entry = "solve"\nholdout = ["./labels/"]',
        "program.py": "def solve(): return 1",
        "labels/test.txt": MARKER,
        "checker.py": """
            import os
            def check(answer): return os.path.exists("labels/test.txt") + answer
            def holdout(answer): raise ValueError(open("labels/test.txt").read())
        """,
    }
    outcome = await score_once(load(write(tmp_path, files)))
    assert outcome.score == 1 and "holdout" in outcome.fault and MARKER not in repr(outcome)


async def test_held_out_scores_cover_all_cases_even_if_the_earlier_ones_were_dropped(tmp_path):
    write(tmp_path, {"hidden.py": "def holdout(answer, case): return {'test': case}"})
    checker = "from hidden import holdout\ndef check(answer): return answer"
    files = {"task.toml": 'entry = "solve"\ncases = 3', "program.py": "def solve(): return 1", "checker.py": checker}
    async with scoring(load(write(tmp_path, files))) as score:
        part = await score(cases=(0,))
        for earlier in (part, replace(part, hidden={})):
            assert (await score(earlier=earlier)).hidden == {"test": 1}


def test_csv_as_people_save_it_gives_the_same_task(tmp_path):
    untidy = {
        name: text.replace("\n", "\n\n", 2) + "," * text.count(",", 0, text.find("\n")) for name, text in KAGGLE.items()
    }
    untidy["Description.md"] = KAGGLE["Description.md"]
    init_competition(write(tmp_path / "a", KAGGLE), tmp_path / "plain")
    init_competition(write(tmp_path / "é b", as_saved_on_windows(untidy)), tmp_path / "ü c")
    plain, other = load(tmp_path / "plain").task, load(tmp_path / "ü c").task
    assert (plain.fingerprint, plain.description) == (other.fingerprint, other.description)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n0,5;x, y\n1.234,5;z\n", [["0.5", "x, y"], ["1234.5", "z"]]),
        ("sep=;\na;b;;\n1,250;3;;\nNA;-1,5E-03;;\n", [["1.250", "3"], ["NA", "-1.5E-03"]]),
        ("a;weight, kg;c\n1.234;2,5;01.02.2024\n", [["1234", "2.5", "01.02.2024"]]),
        ("a;b\n1.234;0.5\n", [["1.234", "0.5"]]),
        ("a;b\n1\u202f234,5;1,2,3\n", [["1234.5", "1,2,3"]]),
        ("a\tb\n1,234.5\t2.500\n", [["1234.5", "2.500"]]),
        ('a,b\n"1,5",x;y\n', [["1,5", "x;y"]]),
        ("a, b\n1, x\n", [["1", "x"]]),
        ("a\tb\n1,234\t2\n", None),
        ("a;b\n0,5;1\n0.5;1\n", None),
    ],
)
def test_separators_and_decimal_marks(tmp_path, text, expected):
    rows = (list(row.values()) for row in Table(write(tmp_path, {"t.csv": text}) / "t.csv"))
    if expected:
        assert list(rows) == expected
    else:
        with pytest.raises(InputError, match="decimal mark"):
            list(rows)


def test_a_european_competition_gives_the_same_task(tmp_path):
    files = KAGGLE | {"train.csv": table("Id x leak Pet", [(i, i / 8, 0, pet(i)) for i in range(100)])}
    european = {name: text.translate(str.maketrans(",.", ";,")) for name, text in files.items() if "csv" in name}
    for name, given in (("plain", files), ("european", files | european)):
        init_competition(write(tmp_path / "sources" / name, given), tmp_path / name)
    assert load(tmp_path / "plain").task.data == load(tmp_path / "european").task.data


@pytest.mark.parametrize(("name", "separator"), [("folds.csv", ","), ("meta/folds.CSV", ";"), ("folds.tsv", "\t")])
def test_another_table_with_the_labels_loses_the_held_out_rows(tmp_path, name, separator):
    folds = table("fold ID pet", [(i % 5, i, pet(i)) for i in range(100)]).replace(",", separator)
    files = {name: folds, "weights.csv": "Pet;weight\r\ncat;0,5\r\n"}
    init_competition(write(tmp_path / "source", KAGGLE | files), tmp_path / "task")
    data = tmp_path / "task/data"
    assert [row["id"] for row in Table(data / name)] == [row["Id"] for row in rows_of(data / "train.csv")]
    assert (data / "weights.csv").read_bytes() == (tmp_path / "source/weights.csv").read_bytes()


def test_labels_without_an_id_are_refused(tmp_path):
    source = write(tmp_path / "source", KAGGLE | {"y.csv": table("Pet", [[pet(i)] for i in range(100)])})
    with pytest.raises(InputError, match=r"y\.csv has the column 'pet' for every training row"):
        init_competition(source, tmp_path / "task")


@pytest.mark.parametrize("name", ["train_folds.parquet", "annotations/Train.json", "all_labels.csv.gz"])
def test_labels_that_cannot_be_looked_into_are_refused(tmp_path, name):
    source = write(tmp_path / "source", KAGGLE | {name: "?", "prices.parquet": "?"})
    with pytest.raises(InputError, match=f"{name} may hold labels"):
        init_competition(source, tmp_path / "task")
    (source / name).unlink()
    init_competition(source, tmp_path / "task")
    assert (tmp_path / "task/data/prices.parquet").exists()


def test_splits_by_time_and_by_group(tmp_path):
    days = [f"2024-{month:02}-{day:02}" for day in (1, 2) for month in range(1, 11)]
    rows = [(100 + i, i % 2, days[i % 20], f"home{i % 25}", pet(i)) for i in range(100)]
    source = write(tmp_path / "source", KAGGLE | {"train.csv": table("Id x Day Home Pet", rows)})

    def values(column, **options):
        init_competition(source, task := tmp_path / str(column), selection=True, **options)
        files = ("data/train", "private/validation", "private/selection", "private/test")
        return [{rows[int(row["Id"]) - 100][column] for row in rows_of(task / f"{file}.csv")} for file in files]

    in_order = values(2, time="day")
    assert [day for split in in_order for day in sorted(split)] == sorted(days)
    assert [len(split) for split in in_order] == [8, 4, 4, 4]
    assert [len(split) for split in values(3, group="Home")] == [10, 5, 5, 5]
    for options, message in [({"time": "Home"}, "2024-01-31"), ({"group": "x"}, "too few"), ({"time": "Dy"}, "'day'")]:
        with pytest.raises(InputError, match=message):
            values(0, **options)


async def test_ids_that_look_alike_stay_apart_and_labels_are_not_copied(tmp_path):
    ids = ["1_11", "11_1", "007", "7", "aB", "Ab", "1e999", "2e999", "nan", "12"]
    files = {
        "train.csv": table("id y", [(f"t{i}", 0) for i in range(20)]),
        "sample_submission.csv": table("id y", [(each, 0) for each in ids]),
        **dict.fromkeys(("Train.xlsx", "train_labels.csv", "train.csv.gz", "stores.csv"), "x"),
        **{f"images/Train/cat/t{i}.jpg": "" for i in range(20)},
    }
    init_competition(write(tmp_path / "source", files), task := tmp_path / "task", "mae")
    assert {path.name for path in (task / "data").glob("*.*")} == {"train.csv", "sample_submission.csv", "stores.csv"}
    assert len(list(task.glob("data/images/test/*.jpg"))) == 8
    code = "open('submission.csv', 'w').write(open('data/sample_submission.csv').read().replace('\\n12,', '\\n12.0,'))"
    assert (await score_once(load(task), code)).score == 0


def test_held_out_images_move_and_classes_become_columns(tmp_path):
    files = {
        "labels.csv": table("id breed", [(f"a{i}", pet(i)) for i in range(20)]),
        "sample_submission.csv": table("id cat dog", [("t0", 0.5, 0.5)]),
        "labels.csv.zip": "all the labels",
        "test/t0.jpg": "image",
        **{f"train/a{i}.jpg": "image" for i in range(20)},
    }
    task = tmp_path / "task"
    init_competition(write(tmp_path / "source", files), task, "Log-Loss")
    for images, listing in (("train", "train.csv"), ("test", "sample_submission.csv")):
        stems = {path.stem for path in (task / "data" / images).iterdir()}
        assert stems == {row["id"] for row in rows_of(task / "data" / listing)}
    assert all(row[pet(int(row["id"][1:]))] == "1" for row in rows_of(task / "private/validation.csv"))
    assert not (task / "data/labels.csv.zip").exists()
    assert load(task).task.direction == "minimize"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Description.md": "Do well."}, "--metric"),
        ({"train.csv": KAGGLE["train.csv"].replace(",0,", ",1.234,").replace(",", ";")}, r"whether 1\.234 in the"),
        ({"train.csv": "Pets of 2024\n" + KAGGLE["train.csv"]}, "must name its columns"),
        ({"train.csv": KAGGLE["train.csv"] + "Total,50,0,100\n"}, "is a total"),
        ({"sampleSubmission.csv": table("Pet Id", [(i / 20, i) for i in range(20)])}, "must be the id"),
        ({"sample submission 2.csv": KAGGLE["sampleSubmission.csv"]}, "Rename the right one"),
        ({"train.zip": zipped("cat/1.jpg")}, r"Unpack train\.zip"),
        ({"train.csv": KAGGLE["train.csv"] + "1,2\n"}, "row 101 has 2 values"),
        ({"train.csv": KAGGLE["train.csv"].replace("Pet", "Kind")}, "which columns"),
        ({"train.csv": KAGGLE["train.csv"] + ",50,0,Total\n"}, "needs an id"),
        ({"Description.md": "Scored by RMSE."}, "label that is a number"),
        ({"sampleSubmission.csv": table("Pet Id", [("cat", i) for i in range(20)])}, "a different id"),
        ({"train.csv": table("Id x Pet", [(1, 1, "cat")])}, "too few"),
    ],
)
def test_a_bad_competition_leaves_nothing_behind(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        init_competition(write(tmp_path / "source", KAGGLE | change), tmp_path / "task")
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


async def test_self_reported_scores(tmp_path):
    files = {"task.toml": "self_reported = true", "program.py": "print('fold score: 1')\nprint('CV score = 0.75')"}
    loaded = load(write(tmp_path / "bare", files))
    assert "self-reported" in loaded.notes[0] and "Validation score:" in loaded.task.description
    async with scoring(loaded) as score:
        assert (await score()).score == 0.75
        assert [(await score(code)).status for code in ("print('score: nan')", "print(0.9)")] == ["invalid"] * 2

    init_competition(mle_bench(tmp_path / "source", pet), tmp_path / "task", self_reported=True)
    outcome = await score_once(load(tmp_path / "task"), SOLUTION.format(change="print('Validation score: 0.6')"))
    assert (outcome.score, outcome.hidden) == (0.6, {"test": 1})


def test_metrics_agree_with_scikit_learn():
    sklearn = pytest.importorskip("sklearn.metrics")
    metrics, rng = runpy.run_path(BUNDLED / "tabular/checker.py")["METRICS"], random.Random(0)
    two, guesses, three, others = ([rng.randrange(n) for _ in range(60)] for n in (2, 2, 3, 3))
    chances = [rng.randint(1, 9) / 10 for _ in two]
    for name, truth, predicted, expected in [
        ("accuracy", three, others, sklearn.accuracy_score),
        ("auc", two, chances, sklearn.roc_auc_score),
        ("f1", two, guesses, sklearn.f1_score),
        ("f1", three, others, lambda a, b: sklearn.f1_score(a, b, average="macro")),
        ("logloss", two, chances, sklearn.log_loss),
        ("mae", three, chances, sklearn.mean_absolute_error),
        ("r2", three, chances, sklearn.r2_score),
        ("rmse", three, chances, sklearn.root_mean_squared_error),
        ("rmsle", three, chances, sklearn.root_mean_squared_log_error),
    ]:
        assert metrics[name]([[v] for v in truth], [[v] for v in predicted]) == pytest.approx(
            expected(truth, predicted)
        )
    by_class = [[p / 2, p / 2, 1 - p] for p in chances]
    one_hot = [[int(label == i) for i in range(3)] for label in three]
    assert metrics["logloss"](one_hot, by_class) == pytest.approx(sklearn.log_loss(three, by_class))
