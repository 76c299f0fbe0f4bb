"""The tasks that ship with evolog."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from .contract import LoadedTask
from .folder import list_folder
from .formats.native import load_native
from .packages import find_in_packages
from .recording import Recording
from .splitting import Competition, split_competition
from .tables import Table
from .workspace import BUNDLED

_VARIANTS = {"palindrome-partial": ("palindrome", {"partial_credit": "on"})}
_MEASURES = "radius texture perimeter area smoothness compactness concavity concave_points symmetry fractal_dimension"


def bundled_tasks() -> list[str]:
    return sorted([*(path.parent.name for path in BUNDLED.glob("*/task.toml")), *_VARIANTS])


def load_bundled(name: str, start: Path | None, overrides: Mapping[str, Any], python: str | None) -> LoadedTask:
    base, changes = _VARIANTS.get(name, (name, {}))
    changes = {**changes, **overrides}
    if base != "tabular":
        return load_native(Recording(list_folder(BUNDLED / base, obey_git=False)), start, changes, python)
    with tempfile.TemporaryDirectory(prefix="evolog-tabular-") as scratch:
        folder = shutil.copytree(BUNDLED / base, Path(scratch) / base, copy_function=shutil.copyfile)
        folder.chmod(0o700)
        _split_tabular(Path(scratch), folder, python)
        return load_native(Recording(list_folder(folder, obey_git=False), is_temporary=True), start, changes, python)


def _split_tabular(scratch: Path, folder: Path, python: str | None) -> None:
    shipped = find_in_packages(python, "sklearn/datasets/data/breast_cancer.csv")
    if not shipped:
        raise InputError("The task `tabular` needs scikit-learn. Install it: pip install scikit-learn")
    columns = ",".join(f"{measure}_{kind}" for kind in ("mean", "error", "worst") for measure in _MEASURES.split())
    rows = [line.rpartition(",") for line in shipped[0].read_text().split()[1:]]
    body = "".join(f"{i},{values},{1 - int(benign)}\n" for i, (values, _, benign) in enumerate(rows))
    tables = {"train": f"id,{columns},malignant\n{body}", "sample": "id,malignant\n", "test": f"id,{columns}\n"}
    for name, text in tables.items():
        (scratch / name).write_text(text)
    shares = {"validation": 0.2, "test": 0.2, "selection": 0.1}
    train, sample, test = (Table(scratch / name) for name in tables)
    split_competition(Competition(train, sample, test), shares, folder)
