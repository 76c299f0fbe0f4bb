"""Make a task from a folder laid out like a Kaggle or MLE-bench competition."""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..errors import InputError, unknown
from .exclusions import CREDENTIALS, LOG, OUTPUT
from .folder import Folder, list_folder, read_text
from .splitting import Competition, Label, copy_without_held_out, split_competition
from .tables import Table
from .workspace import BUNDLED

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

_LABELS: dict[str, Label] = {
    "accuracy": "anything",
    "f1": "anything",
    "auc": "0 or 1",
    "logloss": "0 or 1",
    "rmsle": "0 or more",
}
_PAGES = (
    "description.md",
    "description.txt",
    "description.*",
    "overview.md",
    "overview.txt",
    "readme.md",
    "readme.txt",
)
_ANSWERS = ("answers.csv", "solution.csv", "test_labels.csv")
_TABLE_SUFFIXES = re.compile(r"\.(csv|tsv|xlsx?|ods|jsonl?|parquet|feather|zip|gz|7z)\b.*")
_MAY_HOLD_LABELS = re.compile(r".*(train|label|annot).*\.(xlsx?|ods|jsonl?|parquet|feather|zip|gz|7z)", re.I)
_TRAINING_LABELS = ("train_labels.csv", "trainlabels.csv")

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
    source: Path,
    folder: Path,
    metric: str | None = None,
    selection: bool = False,
    self_reported: bool = False,
    time: str | None = None,
    group: str | None = None,
) -> list[Path]:
    """Write a task in `folder`, which must be new or empty. `source` is only read.

    `metric` may be left out if the description names exactly one. `selection` holds out a third split, which
    chooses among the top candidates. With `self_reported`, scripts print their own validation score.
    `time` or `group` names a column of the training table to split by.
    """
    if time and group:
        raise InputError("Split either by --time or by --group.")
    if not source.is_dir():
        raise InputError(f"There is no folder {source}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and nothing was written. Choose a new folder.")
    home = next((path for path in (source / "prepared/public", source / "public") if path.is_dir()), source)
    try:
        public = _list_whole(home)
        competition = _find_tables(public, home.parent / "private" if home.name == "public" else home / "private")
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    page = public.find(*_PAGES)
    above = min(source.glob("[Dd]escription.*"), default=None)
    description = public.text(page) if page else read_text(above) if above else ""
    metric = _metric(metric, description)
    competition = replace(competition, label=_LABELS.get(metric, "a number"), time=time, group=group)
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


def _list_whole(path: Path) -> Folder:
    """Refuse a competition of which the task would get only a part."""
    public = list_folder(path, obey_git=False)
    public.follow_links(["*"])
    lost = dict.fromkeys(public.links, "is a link that leads outside the folder") | public.left_out
    for name in (name for name, reason in lost.items() if reason not in (CREDENTIALS, LOG, OUTPUT)):
        raise InputError(f"{public.root / name} {lost[name]}. Put a plain copy there, or remove it.")
    for name in public.find_all("train*.zip"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(public.root / name) as archive:
            is_unpacked = (public.root / name).with_suffix("").exists()
            if not is_unpacked and not all(file.lower().endswith((".csv", "/")) for file in archive.namelist()):
                raise InputError(f"Unpack {name} into the folder {name[:-4]}/, so that held-out files can move.")
    return public


def _only(folder: Folder, *patterns: str) -> str | None:
    found = folder.find_all(*patterns)
    if len(found) > 1:
        raise InputError(f"{folder.root} has both {found[0]} and {found[1]}. Rename the right one {patterns[0]}.")
    return found[0] if found else None


def _find_tables(public: Folder, private: Path) -> Competition:
    train = _only(public, "train.csv", *_TRAINING_LABELS, "labels.csv", "train*.csv")
    sample = _only(public, "sample_submission.csv", "sample*submission*.csv", "*submission*.csv")
    if not (train and sample):
        zipped = " Unpack the zip files first." if public.find("*.zip") else ""
        raise InputError(f"{public.root} needs a train.csv and a sample_submission.csv.{zipped}")
    test = public.find("test.csv")
    hidden = list_folder(private, obey_git=False) if private.is_dir() else Folder(private)
    answers = _only(hidden, "answers.csv", "test.csv", "*.csv")
    known = public.find(*_ANSWERS)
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
    done = {table.path.name for table in tables if table}
    stems = {name.lower().removesuffix(".csv") for name in (*done, *_ANSWERS, *_TRAINING_LABELS)}
    for name in sorted(public.sizes.keys() - public.private - done - {page}):
        path = PurePosixPath(name)
        *folders, file = path.parts
        if _gives_labels_away(name.lower(), stems):
            continue
        depth = next((i for i, folder in enumerate(folders) if "train" in folder.lower()), None)
        if depth is None and _MAY_HOLD_LABELS.fullmatch(file):
            raise InputError(
                f"{public.root / name} may hold labels, and only a CSV file can be rid of the held-out ones. "
                "Save it as CSV or move it away. If it has no labels, copy it to the task's data/ afterwards."
            )
        if depth is not None and (path.stem in moved or file in moved):
            # A folder further down may name the class.
            test = re.sub("train", "test", folders[depth], flags=re.I)
            path = PurePosixPath(*folders[:depth], test, moved.get(file) or moved[path.stem] + path.suffix)
        if not copy_without_held_out(competition, public.root / name, moved, data / path):
            (data / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(public.root / name, data / path)


def _gives_labels_away(name: str, tables: set[str]) -> bool:
    """True for a table in another form, and for packed training files, whose folders may name their classes."""
    is_table = _TABLE_SUFFIXES.sub("", name) in tables and name != "test.zip"
    return is_table or bool(re.fullmatch(r"private/.*|train[^/]*\.zip", name))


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
