"""A compact description of the data that a candidate may read, for its prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .folder import Folder
from .tables import MISSING, read_rows, separator_of

SAMPLE_ROWS = 2000
MAX_COLUMNS = 40
MAX_ENTRIES = 16
MAX_CHARS = 6000
_FILES_LISTED = 8


def preview(folder: Folder, names: Iterable[str]) -> str:
    groups = defaultdict(list)
    for name in sorted(names, key=lambda name: ("train" not in name.lower(), name)):
        path = PurePosixPath(name)
        groups[str(path.parent), path.suffix].append(name)
    entries: list[str] = []
    described: set[str] = set()
    for (parent, suffix), files in groups.items():
        if len(entries) >= MAX_ENTRIES:
            entries.append("and more.")
            break
        if len(files) > _FILES_LISTED:
            entries.append(f"{parent}/: {len(files)} {suffix} files, such as {PurePosixPath(files[0]).name}")
        else:
            entries += [_describe(folder.root / name, name, described) for name in files]
    return "Data files:\n" + "\n".join(f"- {entry}" for entry in entries)[:MAX_CHARS]


def _describe(path: Path, name: str, described: set[str]) -> str:
    size = f"{name}: {path.stat().st_size:,} bytes"
    if path.suffix.lower() not in (".csv", ".tsv"):
        return size
    try:
        separator = separator_of(path)
        rows = read_rows(path, separator, errors="replace")
        header = next(rows, [])
        new = [i for i, column in enumerate(header) if column not in described]
        shown = new if len(new) <= MAX_COLUMNS else [*new[: MAX_COLUMNS - 5], *new[-5:]]
        sample = [{i: row[i].strip() for i in shown if i < len(row)} for row in islice(rows, SAMPLE_ROWS)]
        count = len(sample) + sum(1 for _ in islice(rows, 100 * SAMPLE_ROWS))
    except InputError:
        return size
    lines = [f"{name}: {'over ' * (count == 101 * SAMPLE_ROWS)}{count} rows, {len(header)} columns"]
    if len(header) > 1 and separator != ("\t" if path.suffix.lower() == ".tsv" else ","):
        lines[0] += f" separated by {separator!r}"
    if len(header) <= 5 and not new:
        lines[0] += f" ({', '.join(header)})"
    lines += [f"  {header[i]}: {_summary([row[i] for row in sample if i in row])}" for i in shown]
    if len(new) > MAX_COLUMNS:
        lines.insert(-5, f"  ({len(new) - MAX_COLUMNS} more columns)")
    described.update(header)
    return "\n".join(lines)


def _summary(cells: list[str]) -> str:
    values = [cell for cell in cells if cell.lower() not in MISSING]
    missing = f", {1 - len(values) / len(cells):.0%} missing" if len(values) < len(cells) else ""
    counts = Counter(values)
    if len(counts) <= 6:
        return ", ".join(f"{value[:20]} ({n / len(cells):.0%})" for value, n in sorted(counts.items())) + missing
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return f"text with {len(counts)} values, such as {values[0][:40]!r}{missing}"
    return f"{min(numbers):.4g} to {max(numbers):.4g}{missing}"
