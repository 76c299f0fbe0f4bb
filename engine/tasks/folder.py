"""Which of a folder's files belong to a task, and how they are read."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .gitignore import GitRules

MAX_FILES = 200_000
MAX_DEPTH = 32
MAX_TEXT_BYTES = 1 << 20
MAX_WILDCARDS = 100

_JUNK_FILE = re.compile(
    r".*\.(log|db|db-\w+|db\.\w+|py[co]|swp)|.*~|nohup\.out|programs\.sqlite.*|thumbs\.db|desktop\.ini"
    r"|best_program(_info)?\.\w+",
    re.I | re.S,
)
_JUNK_FOLDER = re.compile(
    r"__pycache__|__macosx|node_modules|logs|wandb|mlruns|.*\.(egg-info|db-locks)|.*(openevolve|skydiscover)_output.*",
    re.I | re.S,
)
# A folder with one of these inside is a virtual environment, a cache or another tool's output.
_JUNK_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "programs.sqlite", "best/best_program_info.json")

_IGNORED = "is ignored by git"
_NO_MATCH = "matches no file; dotfiles, logs and .db files never count"
_WILDCARD = re.compile(r"[*?[]")


@dataclass
class Folder:
    """The files of a task's folder, by relative name with forward slashes."""

    root: Path
    sizes: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Files and folders that a task might have wanted, each with the reason."""
    on_demand: set[str] = field(default_factory=set)
    """Files of an ignored folder that a setting has opened. They are recorded only if they are in use."""
    _seen: int = 0

    def find_all(self, *patterns: str) -> list[str]:
        """The files of the first pattern that matches any, in any letter case."""
        for pattern in patterns:
            level = (name for name in self.sizes if name.count("/") == pattern.count("/"))
            if found := [name for name in level if fnmatchcase(name.lower(), pattern)]:
                return found
        return []

    def find(self, *patterns: str) -> str | None:
        return next(iter(self.find_all(*patterns)), None)

    def text(self, name: str) -> str:
        return read_text(self.root / name)

    def text_of(self, *patterns: str) -> str:
        """The text of the file that `find` finds, or nothing."""
        name = self.find(*patterns)
        return self.text(name) if name else ""

    def add(self, name: str, role: str) -> str:
        """Take in a file that the task names, even if git ignores it."""
        name = tidy_name(name)
        path = self.root / name
        if not path.is_file():
            raise InputError(f"The {role} {name} is not in {self.root}.")
        if not path.resolve().is_relative_to(self.root):
            raise InputError(f"The {role} {name} is a link that leads outside {self.root}. Copy it there.")
        if any(part.startswith(".") for part in name.split("/")):
            raise InputError(f"The {role} {name} is a dotfile, and those are never recorded. Rename it.")
        self.sizes[name] = path.stat().st_size
        self.left_out.pop(name, None)
        return name

    def select(self, patterns: Collection[str], key: str) -> list[str]:
        """The files that the setting `key` names, singly, by folder or by wildcard, even if git ignores them."""
        self._take_ignored(patterns)
        chosen: set[str] = set()
        for given, found in _matches(patterns, self.sizes).items():
            if not found:
                reason = self.left_out.get(tidy_name(given), _NO_MATCH)
                raise InputError(f"'{given}' in `{key}` {reason} (the task's folder is {self.root}).")
            chosen.update(found)
        return sorted(chosen)

    def _take_ignored(self, patterns: Collection[str]) -> None:
        ignored = {name for name, reason in self.left_out.items() if reason == _IGNORED}
        above = {str(folder) for pattern in patterns for folder in PurePosixPath(tidy_name(pattern)).parents}
        wild, before = [folder for folder in above if _WILDCARD.search(folder)], set(self.sizes)
        for name in sorted(matching(patterns, ignored) | matching(wild, ignored) | (above & ignored)):
            del self.left_out[name]
            self.take(self.root / name, None)
        self.on_demand |= self.sizes.keys() - before

    def take(self, path: Path, rules: GitRules | None) -> None:
        """List a file or everything in a folder. With `rules` None, git's rules do not apply."""
        name = path.relative_to(self.root).as_posix()
        is_folder = path.is_dir()
        if path.name.startswith(".") or (_JUNK_FOLDER if is_folder else _JUNK_FILE).fullmatch(path.name):
            return
        self._seen += 1
        if self._seen > MAX_FILES:
            raise InputError(
                f"{self.root} holds more than {MAX_FILES:,} files and folders. Give the task a folder of its own, "
                "and reach larger data with --allow-read."
            )
        if not name.isprintable() or "\\" in name:
            self.left_out[ascii(name)] = "has a name that cannot be recorded"
        elif path.is_symlink() and not self._is_plain_link(path):
            self.left_out[name] = "is a link that leads outside the task's files"
        elif rules and rules.ignores(path):
            self.left_out[name] = _IGNORED
        elif not os.access(path, os.R_OK):
            self.left_out[name] = "is not readable"
        elif is_folder:
            if name.count("/") >= MAX_DEPTH:
                raise InputError(f"{path} is nested more than {MAX_DEPTH} folders deep.")
            if not any((path / sign).exists() for sign in _JUNK_SIGNS):
                self.take_all(path, rules)
        elif path.is_file():
            self.sizes[name] = path.stat().st_size

    def take_all(self, path: Path, rules: GitRules | None) -> None:
        inner = rules and rules.within(path)
        for child in sorted(path.iterdir()):
            self.take(child, inner)

    def _is_plain_link(self, link: Path) -> bool:
        """True if it leads to something in the folder that is neither hidden nor above the link."""
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(self.root) or link.parent.resolve().is_relative_to(target):
            return False
        parts = target.relative_to(self.root).parts
        return not any(part.startswith(".") for part in parts) and not _JUNK_FILE.fullmatch(target.name)


def list_folder(path: Path, obey_git: bool = True) -> Folder:
    folder = Folder(path.resolve())
    folder.take_all(folder.root, GitRules.around(folder.root) if obey_git else None)
    return folder


def tidy_name(typed: str) -> str:
    """A relative path or pattern, however a person typed it."""
    return relative_name(str(PurePosixPath(typed.strip().replace("\\", "/"))))


def _covers(pattern: str, name: str) -> bool:
    """True if the pattern names this file, or a folder above it. `*` reaches into subfolders."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") or _plainly_covers(pattern, name)


def _plainly_covers(pattern: str, name: str) -> bool:
    """As a shell reads it: `*` stays within a folder, and `**` stands for any number of them."""
    parts, reached = name.split("/"), [0]
    for wanted in pattern.split("/"):
        if wanted == "**":
            reached = [*range(reached[0], len(parts) + 1)]
        else:
            reached = [
                i + 1 for i in reached if i < len(parts) and (parts[i] == wanted or fnmatchcase(parts[i], wanted))
            ]
        if not reached:
            return False
    return True


def _matches(patterns: Collection[str], names: Iterable[str]) -> dict[str, list[str]]:
    """The names that each pattern covers."""
    if sum(bool(_WILDCARD.search(pattern)) for pattern in patterns) > MAX_WILDCARDS:
        raise InputError(f"A list of files may hold {MAX_WILDCARDS} wildcards. Name their folders instead.")
    ordered, found = sorted(names), {}
    for typed in patterns:
        pattern = tidy_name(typed)
        fixed = _WILDCARD.split(pattern)[0]
        near = ordered[bisect_left(ordered, fixed) : bisect_left(ordered, f"{fixed}\U0010ffff")]
        found[typed] = [name for name in near if _covers(pattern, name)]
    return found


def matching(patterns: Collection[str], names: Iterable[str]) -> set[str]:
    return {name for found in _matches(patterns, names).values() for name in found}


def require_plain_reach(patterns: Collection[str], names: Iterable[str], key: str) -> None:
    """Refuse a `*` that covers more than it would in a shell, where that could give away what is secret."""
    found = _matches(patterns, names)
    plain = {name for typed in found for name in found[typed] if _plainly_covers(tidy_name(typed), name)}
    for typed in found:
        if unmeant := set(found[typed]) - plain:
            raise InputError(
                f"'{typed}' in `{key}` also covers {min(unmeant)}, in a subfolder. "
                "If you mean that, write ** for the folders, as in **/*.csv. If not, name the files."
            )


def relative_name(name: str) -> str:
    """Refuse a file name that could lead out of the folder that it is joined to."""
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts or str(path) != name or not name.isprintable():
        raise InputError(f"{name!r} must be a plain path inside the task's folder, such as data/train.csv.")
    return name


def read_text(path: Path) -> str:
    """A file that a person wrote, without its byte order mark and with Unix line ends."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB for such a file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
