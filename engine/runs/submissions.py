"""What `tell` is given, as a program: a file, a patch, a work tree, or a reply as a model would write it."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from ..errors import InputError
from ..programs.bundle import BundleError, program_files, split
from ..programs.edits import Edit, EditError, apply_reply
from ..state.state import State
from ..tasks.sources import files_of, program_of

_PATCH = re.compile(r"^--- .*\n\+\+\+ .*\n@@ ", re.M)
_PATCH_HEADER = re.compile(r"\A.*?^--- [^\n]*\n\+\+\+ [^\n]*\n(?=@@ )", re.M | re.S)
_EDITS = re.compile(r"^<{5,} SEARCH", re.M)
_FENCE = re.compile(r"^(```|~~~)", re.M)
_FILE_HEADER = re.compile(r"^\s*(#|//) ={3,} FILE: ", re.M)


def read_submission(run: State, base: str, source: Path | str) -> Edit:
    """`source` is a path, or else the text itself. Only what may change in `base` is taken from it."""
    try:
        edit = _edit(run, base, source)
    except (EditError, BundleError) as error:
        raise InputError(f"{source if isinstance(source, Path) else 'That'} cannot be used: {error}") from None
    if len(edit.code) > (limit := run.settings.max_code_length):
        raise InputError(f"The program has {len(edit.code)} characters, and max_code_length allows {limit}.")
    return edit


def _edit(run: State, base: str, source: Path | str) -> Edit:
    task, names = run.task, program_files(run.task)
    if isinstance(source, Path) and source.is_dir():
        files = {name: _text(source / name) for name in names if (source / name).is_file()}
        if not files:
            raise EditError(f"It holds none of the program's files: {', '.join(names)}.")
        return program_of(task, run.texts.raw, base, files)
    text = _text(source) if isinstance(source, Path) else source.replace("\r\n", "\n")
    if not text.strip():
        raise EditError("It is empty.")
    named = [name for name in names if isinstance(source, Path) and source.absolute().match(name)]
    if named:
        files = {max(named, key=len): text}
    elif _PATCH.search(text) and not _PATCH.search(base):
        files = _patched(run, base, text)
    elif any(mark.search(text) and not mark.search(base) for mark in (_EDITS, _FENCE)) and not _is_source(
        source, names
    ):
        return apply_reply(base or None, text, task.language)
    elif len(names) == 1 or _FILE_HEADER.search(text):
        files = split(task, text)
    else:
        raise EditError(f"The program has several files, so tell their folder or a patch: {', '.join(names)}.")
    return program_of(task, run.texts.raw, base, files)


def _is_source(source: Path | str, names: list[str]) -> bool:
    """A fence in a program's own kind of file, as in a docstring, does not make it a reply."""
    return isinstance(source, Path) and source.suffix in {Path(name).suffix for name in names} - {".txt", ".md"}


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _patched(run: State, base: str, patch: str) -> dict[str, str]:
    """A patch is of the parent or, as `git diff` gives it, of the files that the run began with."""
    names, problem = program_files(run.task), ""
    one_file = len(_PATCH.findall(patch)) == 1
    recount = ["--recount"] * one_file  # Models miscount lines. Between files, git needs the counts.
    if len(names) == 1 and one_file:  # Whatever the two files that were compared are called.
        patch = _PATCH_HEADER.sub(lambda _: f"--- a/{names[0]}\n+++ b/{names[0]}\n", patch)
    for start in dict.fromkeys((base, run.texts[run.task.initial])):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files_of(run.task, run.texts.raw, start).items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text("\n".join(text.split("\r\n")), encoding="utf-8", errors="replace")
            done = subprocess.run(
                ["git", "apply", *recount, "--whitespace=nowarn", "--unidiff-zero"],
                input=patch.rstrip("\n") + "\n",
                cwd=folder,
                env={"PATH": os.environ.get("PATH", os.defpath), "GIT_CEILING_DIRECTORIES": str(Path(folder).parent)},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            left = {
                str(path.relative_to(folder))
                for path in Path(folder).rglob("*")
                if path.is_file() and not path.is_symlink()
            }
            if not done.returncode and left == set(names):
                return {name: _text(Path(folder, name)) for name in names}
            problem = problem or done.stderr.strip() or "It adds or removes a file."
    raise EditError(
        f"The patch does not apply to {', '.join(names)} as the parent has it, or as the run began with it."
        f" Tell the folder instead, as with `evolog tell .`. {problem}"
    )
