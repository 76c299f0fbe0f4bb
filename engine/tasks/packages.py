"""The packages of the task's Python, found without running it."""

import sys
from importlib.metadata import distributions
from pathlib import Path

# Those worth telling a model about.
_NOTABLE = (
    *("numpy", "scipy", "pandas", "polars", "pyarrow", "scikit-learn", "statsmodels", "imbalanced-learn"),
    *("xgboost", "lightgbm", "catboost", "optuna", "numba", "torch", "torchvision", "torchaudio", "timm"),
    *("tensorflow", "keras", "jax", "flax", "transformers", "sentence-transformers", "nltk", "spacy"),
    *("pillow", "opencv-python", "opencv-python-headless", "scikit-image", "librosa", "networkx", "sympy", "ortools"),
)


def package_folders(python: str | None) -> list[Path]:
    if python is None or Path(python).parent == Path(sys.executable).parent:
        return [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    prefixes = [Path(python).parent.parent]
    config = prefixes[0] / "pyvenv.cfg"
    if not config.is_file() or "include-system-site-packages = true" in config.read_text(errors="replace"):
        prefixes += [base := Path(python).resolve().parent.parent, base / "local"]
    return list(dict.fromkeys(found for prefix in prefixes for found in sorted(prefix.glob("lib/python3*/*-packages"))))


def find_in_packages(python: str | None, name: str) -> list[Path]:
    return [folder / name for folder in package_folders(python) if (folder / name).exists()]


def describe_packages(python: str | None) -> str:
    installed = distributions(path=[str(folder) for folder in reversed(package_folders(python))])
    versions = {str(package.metadata["Name"]).lower().replace("_", "-"): package.version for package in installed}
    found = [f"{name} {versions[name]}" for name in _NOTABLE if name in versions]
    if not found:
        return "Use the standard library alone: no scientific packages are installed."
    return f"Installed packages: {', '.join(found)}. Nothing else can be installed or downloaded."
