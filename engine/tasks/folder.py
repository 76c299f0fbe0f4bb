"""The files of a project's folder, and the patterns that name them."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .exclusions import exclusion
from .gitignore import GitRules

MAX_FILES = 200_000
MAX_DEPTH = 32
MAX_TEXT_BYTES = 1 << 20
MAX_WILDCARDS = 100
IGNORE_FILE = ".evologignore"

_FOR_TOOLS = re.compile(r"\.\w+ignore|\.git(keep|attributes)|\.editorconfig|\.python-version")
_WILDCARD = re.compile(r"[*?[]")


class TooManyFilesError(InputError):
    pass


@dataclass
class Folder:
    """What a folder holds, by relative name with forward slashes."""

    root: Path
    max_files: int = MAX_FILES
    sizes: dict[str, int] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    private: set[str] = field(default_factory=set)
    """Untracked files that are hidden or ignored. A task may read them, but the log does not keep them."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Files and folders that are no part of the project's copy, each with the reason."""
    _ignored: GitRules | None = None
    _seen: int = 0

    def find_all(self, *patterns: str) -> list[str]:
        """The files of the first pattern that matches any, in any letter case."""
        names = sorted([*self.sizes, *(name for name in self.links if (self.root / name).is_file())])
        for pattern in patterns:
            level = (name for name in names if name.count("/") == pattern.count("/"))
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
        return self.text(self.add(name, "file")) if name else ""

    def add(self, name: str, role: str) -> str:
        """Take in a file that the task names, even one that would be left out."""
        name = tidy_name(name)
        path = self.root / name
        if not path.is_file():
            raise InputError(f"The {role} {name} is not in {self.root}.")
        if not path.resolve().is_relative_to(self.root):
            raise InputError(f"The {role} {name} is a link that leads outside {self.root}. Copy it there.")
        self.follow_links([name])
        if name not in self.sizes and path.is_symlink():
            raise InputError(f"The {role} {name} is a link to a file that is left out of the task. Copy it there.")
        self.sizes[name] = path.stat().st_size
        self.left_out.pop(name, None)
        return name

    def select(self, patterns: Collection[str], key: str) -> list[str]:
        """The files that the setting `key` names, singly, by folder or by wildcard."""
        self.follow_links(patterns)
        chosen: set[str] = set()
        for given, found in _matches(patterns, [*self.sizes, *self.links]).items():
            if not found:
                reason = self.left_out.get(tidy_name(given), "matches no file")
                raise InputError(f"'{given}' in `{key}` {reason} (the task's folder is {self.root}).")
            chosen.update(found)
        return sorted(chosen & self.sizes.keys())

    def follow_links(self, patterns: Collection[str]) -> None:
        """Replace the links that the patterns name or pass through with what they lead to, if that is listed."""
        above = {str(folder) for pattern in patterns for folder in PurePosixPath(tidy_name(pattern)).parents[:-1]}
        tried: set[str] = set()
        while reached := {name for name in self.links if _leads_to(name, patterns, above)} - tried:
            tried |= reached
            for name in sorted(reached):
                target = Path(os.path.realpath(self.root / name))
                if target.is_relative_to(self.root) and not (self.root / name).parent.resolve().is_relative_to(target):
                    self._alias(name, target.relative_to(self.root).as_posix())

    def _alias(self, link: str, target: str) -> None:
        inside = [name for name in (*self.sizes, *self.links) if name == target or name.startswith(f"{target}/")]
        self._count(len(inside))
        for name in inside:
            alias = link + name.removeprefix(target)
            self.links.pop(link, None)
            if name in self.links:
                self.links[alias] = self._target(alias)
            else:
                self.sizes[alias] = self.sizes[name]
                self.private |= {alias} if name in self.private else set()

    def scan(self, prefix: str, rules: GitRules | None, is_private: bool) -> None:
        """List a subfolder, whose name ends in a slash."""
        folder = self.root / prefix
        if prefix.count("/") > MAX_DEPTH:
            raise InputError(f"{folder} is nested more than {MAX_DEPTH} folders deep.")
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in found}
        self._count(len(entries))
        rules = None if is_private or not rules else rules.within(folder)
        before = len(self.sizes) + len(self.links) + len(self.empty_folders)
        for short, entry in sorted(entries.items()):
            name, path = prefix + short, Path(entry.path)
            if name in self.left_out:
                continue
            if reason := self._exclusion(entry, entries):
                self.left_out[name if name.isprintable() else ascii(name)] = reason
                continue
            is_dotted = short[0] == "." and not _FOR_TOOLS.fullmatch(short) and not (rules and rules.tracks(path))
            hidden = is_private or is_dotted or bool(rules and rules.ignores(path))
            if entry.is_symlink():
                self.links[name] = self._target(name)
            elif entry.is_dir():
                self.scan(f"{name}/", rules, hidden)
            else:
                self.sizes[name] = entry.stat().st_size
                self.private |= {name} if hidden else set()
        if prefix and before == len(self.sizes) + len(self.links) + len(self.empty_folders):
            self.empty_folders.append(prefix[:-1])

    def _exclusion(self, entry: os.DirEntry[str], siblings: Collection[str]) -> str | None:
        if not entry.name.isprintable():
            return "has a name that cannot be recorded"
        if self._ignored and self._ignored.ignores(Path(entry.path)):
            return f"is listed in {IGNORE_FILE}"
        if entry.is_symlink() and not os.access(entry, os.R_OK):
            return None
        if not (entry.is_file() or entry.is_dir()) or not os.access(entry, os.R_OK | os.X_OK * entry.is_dir()):
            return "is not a readable file or folder"
        return exclusion(entry, siblings)

    def _target(self, link: str) -> str:
        """Relative within the folder, so that it stays in a copy, and absolute outside it."""
        path = self.root / link
        target = Path(os.path.realpath(path))
        return os.path.relpath(target, path.parent) if target.is_relative_to(self.root) else str(target)

    def _count(self, files: int) -> None:
        self._seen += files
        if self._seen > self.max_files:
            raise TooManyFilesError(
                f"{self.root} holds more than {self.max_files:,} files and folders. List those that the task does "
                f"not need in {IGNORE_FILE}, and reach larger data with --allow-read."
            )


def list_folder(path: Path, obey_git: bool = True, max_files: int | None = None, skip: Collection[str] = ()) -> Folder:
    """Without `obey_git`, a file that git ignores is not marked as private. `skip` names subfolders."""
    root = path.resolve()
    ignored = GitRules(root).within(root, IGNORE_FILE)
    folder = Folder(
        root, max_files or MAX_FILES, left_out=dict.fromkeys(skip, ""), _ignored=ignored if ignored.specs else None
    )
    folder.scan("", GitRules.around(root) if obey_git else None, is_private=False)
    folder.left_out = {name: reason for name, reason in folder.left_out.items() if reason}
    return folder


def _leads_to(link: str, patterns: Collection[str], above: Collection[str]) -> bool:
    return link in above or bool(matching(patterns, [link])) or any(fnmatchcase(link, folder) for folder in above)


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
