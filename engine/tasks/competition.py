"""Make a task from a folder laid out like a Kaggle or MLE-bench competition."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..errors import InputError, unknown
from .folder import Folder, list_folder
from .snapshot import BUNDLED
from .splitting import Competition, Table, split_competition

# Whether more is better, the best possible score, and what descriptions call it.
METRICS = {
    "accuracy": (True, 1, r"accuracy"),
    "auc": (True, 1, r"\bauc\b|area under the \W?(roc|receiver)"),
    "f1": (True, 1, r"\bf-?1\b"),
    "r2": (True, 1, r"\br\^?2\b|r-squared|coefficient of determination"),
    "logloss": (False, 0, r"log(arithmic)?[ _-]?loss|cross.entropy"),
    "mae": (False, 0, r"\bmae\b|mean absolute error"),
    "rmse": (False, 0, r"\brmse\b|root.mean.squared?.error"),
    "rmsle": (False, 0, r"\brmsle\b|root.mean.squared?.log"),
}
HELD_OUT_SHARE = 0.2

_TASK = '''\
description = """
{{description}}

Write a Python script that reads the files in data/ and writes submission.csv, laid out like
data/sample_submission.csv and with a row for each of its rows. The score is {{metric}}: {better} is better.
The script has {{seconds}} seconds.

{{data}}

{{packages}}
"""
direction = "{direction}"
max_score = {best}
answer = "submission.csv"
self_reported = {self_reported}
readable = ["data"]
data = {data}
holdout = {holdout}

[parameters]
metric = "{metric}"

[limits]
seconds = 600
memory_mb = 8192
disk_mb = 8192

[needs]
gpu = false
'''

_PROGRAM = """\
# EVOLVE-BLOCK-START
import shutil

# Nothing is learned yet: this is the sample submission.
shutil.copyfile("data/sample_submission.csv", "submission.csv")
# EVOLVE-BLOCK-END
"""


def init_competition(
    source: Path, folder: Path, metric: str | None = None, selection: bool = False, self_reported: bool = False
) -> list[Path]:
    """Write a task in `folder`, which must be new or empty. `source` is only read.

    `metric` may be left out if the description names exactly one. `selection` holds out a third split, which
    chooses among the top candidates. With `self_reported`, scripts print their own validation score.
    """
    if not source.is_dir():
        raise InputError(f"There is no folder {source}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and nothing was written. Choose a new folder.")
    home = next((path for path in (source / "prepared/public", source / "public") if path.is_dir()), source)
    public = list_folder(home, obey_git=False)
    competition = _find_tables(public, home.parent / "private" if home.name == "public" else home / "private")
    page = public.find("description.*", "overview.md", "overview.txt", "readme.md", "readme.txt")
    description = public.text(page) if page else list_folder(source, obey_git=False).text_of("description.*")
    metric = _metric(metric, description)
    if metric not in ("accuracy", "f1"):
        competition = replace(competition, label="0 or 1" if metric in ("auc", "logloss") else "a number")
    splits = {"validation": not self_reported, "test": not competition.answers, "selection": selection}
    shares = {name: HELD_OUT_SHARE for name, wanted in splits.items() if wanted}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Made aside and then moved, so that a bad row halfway leaves nothing behind.
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".evolog-") as scratch:
            made = Path(scratch)
            moved = split_competition(competition, shares, made)
            _copy_other_files(public, competition, page, moved, made / "data")
            _write_task(made, description, metric, self_reported)
            folder.mkdir(exist_ok=True)
            return [path.rename(folder / path.name) for path in sorted(made.iterdir())]
    except OSError as error:
        raise InputError(f"Cannot make the task in {folder}: {error}") from None


def _find_tables(public: Folder, private: Path) -> Competition:
    train = public.find("train.csv", "train_labels.csv", "trainlabels.csv", "labels.csv", "train*.csv")
    sample = public.find("sample*submission*.csv", "*submission*.csv")
    if not (train and sample):
        zipped = " Unpack the zip files first." if public.find("*.zip") else ""
        raise InputError(f"{public.root} needs a train.csv and a sample_submission.csv.{zipped}")
    test = public.find("test.csv")
    hidden = list_folder(private, obey_git=False) if private.is_dir() else Folder(private)
    answers = hidden.find("answers.csv", "test.csv", "*.csv")
    known = public.find("answers.csv", "solution.csv", "test_labels.csv")
    answers_path = hidden.root / answers if answers else public.root / known if known else None
    return Competition(
        Table(public.root / train),
        Table(public.root / sample),
        Table(public.root / test) if test else None,
        Table(answers_path) if answers_path else None,
    )


def _metric(given: str | None, description: str) -> str:
    if given:
        name = re.sub(r"[ _-]|^roc", "", given.lower())
        if name not in METRICS:
            raise unknown("metric", given, METRICS)
        return name
    named = [name for name, (_, _, words) in METRICS.items() if re.search(words, description, re.I)]
    if len(named) != 1:
        raise InputError(f"Say how submissions are scored, with --metric and one of: {', '.join(named or METRICS)}.")
    return named[0]


def _copy_other_files(
    public: Folder, competition: Competition, page: str | None, moved: Mapping[str, str], data: Path
) -> None:
    """Copy images and the like. A held-out row's own file moves from the training folder to the test folder."""
    tables = (competition.train, competition.sample, competition.test, competition.answers)
    done = {page, *(table.path.name for table in tables if table)}
    for name in sorted(public.sizes.keys() - done):
        path = PurePosixPath(name)
        is_packed_table = path.suffix in (".zip", ".gz", ".7z") and {path.stem, f"{path.stem}.csv"} & done
        if path.parts[0] == "private" or is_packed_table:
            continue  # Either would give the held-out labels away.
        if len(path.parts) > 1 and "train" in path.parts[0] and (path.stem in moved or path.name in moved):
            file = moved.get(path.name) or moved[path.stem] + path.suffix
            path = PurePosixPath(path.parts[0].replace("train", "test"), file)  # A subfolder may name the class.
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(public.root / name, data / path)


def _write_task(folder: Path, description: str, metric: str, self_reported: bool) -> None:
    more_is_better, best, _ = METRICS[metric]
    private = sorted(f"private/{path.name}" for path in folder.glob("private/*"))
    holdout = [name for name in private if name != "private/validation.csv"]
    settings = _TASK.format(
        metric=metric,
        direction="maximize" if more_is_better else "minimize",
        better="higher" if more_is_better else "lower",
        best=best,
        self_reported=json.dumps(self_reported),
        data=json.dumps(["data", *(name for name in private if name not in holdout)]),
        holdout=json.dumps(holdout),
    )
    program = _PROGRAM.replace("# EVOLVE-BLOCK-END", 'print("Validation score: nan")\n# EVOLVE-BLOCK-END')
    (folder / "task.toml").write_text(settings, encoding="utf-8")
    (folder / "description.md").write_text(description, encoding="utf-8")
    (folder / "program.py").write_text(program if self_reported else _PROGRAM, encoding="utf-8")
    shutil.copyfile(BUNDLED / "tabular/checker.py", folder / "checker.py")
