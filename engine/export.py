"""Writing a candidate's program out as files."""

from pathlib import Path

from .errors import InputError
from .state import Candidate, State
from .tasks.bundle import BundleError, split
from .tasks.folder import relative_name


def save_program(run: State, candidate: Candidate, target: Path, as_folder: bool = False) -> list[Path]:
    """Write to the file `target`, or into it if it is a folder or the program has several files."""
    if candidate.code is None:
        raise InputError(f"Candidate {candidate.id} has no program.")
    try:
        files = split(run.task, run.texts[candidate.code])
    except BundleError as error:
        raise InputError(f"Candidate {candidate.id} cannot be written as files: {error}") from error
    as_folder = as_folder or len(files) > 1 or target.is_dir()
    paths = {target / relative_name(name) if as_folder else target: content for name, content in files.items()}
    originals = {(Path(run.task.source) / name).resolve() for name in (*run.task.files, *files)}
    for path in paths if as_folder else ():
        if path.resolve() in originals and path.exists():
            raise InputError(f"That would overwrite the task's own {path}. Name another folder.")
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    return list(paths)
