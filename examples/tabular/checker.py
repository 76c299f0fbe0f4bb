"""Scores a submission. Its first column is an id, and the others are predictions.

`check` gives the validation score that guides the search. `holdout` gives scores that are only logged.
To add a metric, add a function of (true rows, predicted rows) to METRICS.
"""

import csv
import io
import math
from collections import Counter
from itertools import groupby
from pathlib import Path
from statistics import fmean


def check(submission, metric):
    predictions = read_submission(submission, metric)
    labels = Path("private/validation.csv")
    return score(labels, predictions, metric) if labels.exists() else 0


def holdout(submission, metric):
    predictions = read_submission(submission, metric)
    splits = [Path("private/test.csv"), Path("private/selection.csv")]
    return {labels.stem: score(labels, predictions, metric) for labels in splits if labels.exists()}


def read_table(text):
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text.lstrip("\ufeff"), newline=""))]
    rows = [row for row in rows if any(row)]
    assert rows, "The submission is empty."
    return rows[0], rows[1:]


def read_submission(text, metric):
    """Predictions by id. Every row is checked, so that no message depends on which rows are scored."""
    columns, sample = read_table(Path("data/sample_submission.csv").read_text(encoding="utf-8"))
    header, rows = read_table(text)
    header, wanted = [name.lower() for name in header], [name.lower() for name in columns]
    hint = " Leave out the index: to_csv(..., index=False)." if header[0] == "" else ""
    assert sorted(header) == sorted(wanted), f"The columns must be {columns}, not {header}.{hint}"
    places = {name: i for i, name in enumerate(header)}
    order, predictions = [places[name] for name in wanted], {}
    ids, respelled = {row[0] for row in sample}, {plain(row[0]): row[0] for row in sample}
    for number, row in enumerate(rows, 1):
        assert len(row) == len(header), f"Row {number} has {len(row)} values, not {len(header)}."
        key, values = row[order[0]], [plain(row[i]) for i in order[1:]]
        key = key if key in ids else respelled.get(plain(key), key)
        assert key not in predictions, f"{columns[0]} {key} appears twice."
        for name, value in zip(columns[1:], values, strict=True):
            problem = unfit(value, metric)
            assert not problem, f"Row {number}: {name} is {value!r}, which {problem}."
        predictions[key] = values
    missing = [row[0] for row in sample if row[0] not in predictions]
    assert not missing, f"{len(missing)} of {len(sample)} rows are missing, such as {columns[0]} {missing[0]}."
    assert len(predictions) == len(sample), f"There are {len(predictions)} rows, and there must be {len(sample)}."
    return predictions


def plain(cell):
    """One value for 1, 1.0 and True, and one for a word in any letter case."""
    for kind in () if "_" in cell else (int, float):  # Python would read 1_2 as 12.
        try:
            return kind(cell)
        except ValueError:
            pass
    return {"true": 1, "false": 0}.get(cell.lower(), cell.lower())


def unfit(value, metric):
    if value == "" or (not isinstance(value, str) and not abs(value) < 1e100):
        return "is missing or not finite"
    if metric in ("accuracy", "f1"):
        return ""
    if isinstance(value, str):
        return "is not a number"
    if metric == "logloss" and not 0 <= value <= 1:
        return "is not a probability"
    return "is negative" if metric == "rmsle" and value < 0 else ""


def score(labels, predictions, metric):
    _, rows = read_table(labels.read_text(encoding="utf-8"))
    truth = [[plain(cell) for cell in row[1:]] for row in rows]
    return METRICS[metric](truth, [predictions[row[0]] for row in rows])


def by_column(metric):
    """The mean of a metric over the columns. It is given the (true, predicted) pairs of one."""
    return lambda truth, predicted: fmean(
        metric([(a[i], b[i]) for a, b in zip(truth, predicted, strict=True)]) for i in range(len(truth[0]))
    )


def auc(pairs):
    negatives = wins = 0
    for _, tied in groupby(sorted(pairs, key=lambda pair: pair[1]), key=lambda pair: pair[1]):
        counts = Counter(true == 1 for true, _ in tied)
        wins += counts[True] * (negatives + counts[False] / 2)
        negatives += counts[False]
    return wins / (negatives * (len(pairs) - negatives)) if 0 < negatives < len(pairs) else 0.5


def f1(pairs):
    """Of class 1 if the labels are 0 and 1, else the mean over the classes."""
    true, predicted = (Counter(side) for side in zip(*pairs, strict=True))
    hits = Counter(a for a, b in pairs if a == b)
    classes = [1] if true.keys() <= {0, 1} else true | predicted
    return fmean(2 * hits[label] / max(1, true[label] + predicted[label]) for label in classes)


def r2(pairs):
    mean = fmean(true for true, _ in pairs)
    return 1 - sum((a - b) ** 2 for a, b in pairs) / (sum((a - mean) ** 2 for a, _ in pairs) or 1)


def logloss(truth, predicted):
    """Over classes where each row has one true column of several, else over each column's yes or no."""
    rows = list(zip(truth, predicted, strict=True))
    if len(truth[0]) > 1 and all(sum(row) == 1 for row in truth):
        chances = [guess[true.index(1)] / (sum(guess) or 1) for true, guess in rows]
    else:
        chances = [p if label else 1 - p for true, guess in rows for label, p in zip(true, guess, strict=True)]
    return -fmean(math.log(max(chance, 1e-15)) for chance in chances)


METRICS = {
    "accuracy": by_column(lambda pairs: fmean(a == b for a, b in pairs)),
    "auc": by_column(auc),
    "f1": by_column(f1),
    "r2": by_column(r2),
    "logloss": logloss,
    "mae": by_column(lambda pairs: fmean(abs(a - b) for a, b in pairs)),
    "rmse": by_column(lambda pairs: fmean((a - b) ** 2 for a, b in pairs) ** 0.5),
    "rmsle": by_column(lambda pairs: fmean((math.log1p(a) - math.log1p(b)) ** 2 for a, b in pairs) ** 0.5),
}
