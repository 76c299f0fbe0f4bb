"""What git ignores. Git itself is not run, since a downloaded repository's config can run commands."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import re2
from pathspec import GitIgnoreSpec

from ..errors import InputError

MAX_BYTES = 1 << 20

# Git's index holds each tracked path between its length and a NUL.
_INDEX_ENTRY = re.compile(rb"[^\0]{2,}")


@dataclass(frozen=True)
class GitRules:
    top: Path
    tracked: frozenset[bytes] = frozenset()
    """Files, and the folders that hold them."""
    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()

    @classmethod
    def around(cls, root: Path) -> Self:
        """The rules that come from above `root`. A task kept in an ignored folder has none."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        bare = cls(top, _tracked(top, root))
        rules = bare.within(top, ".git/info/exclude")
        for folder in reversed(root.parents):
            if folder.is_relative_to(top):
                rules = rules.within(folder)
        return bare if root != top and rules._matches(root) else rules

    def within(self, folder: Path, file: str = ".gitignore") -> Self:
        path = folder / file
        if not path.is_file():
            return self
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        rules = [line for line in lines if line.strip() and not line.startswith("#")]
        patterns: list[Any] = []
        for rule in rules:
            # As git does, pass over a rule that makes no sense.
            with suppress(ValueError, re.error, re2.error), warnings.catch_warnings(action="ignore"):
                patterns += GitIgnoreSpec.from_lines([rule], backend="re2").patterns
        try:
            spec = GitIgnoreSpec(patterns, backend="re2")  # Python's own matcher can take for ever over `*a*a*a*`.
        except re2.error:
            raise InputError(f"The rules of {path} are too intricate to follow. Make them simpler.") from None
        return replace(self, specs=(*self.specs, (folder, spec)))

    def ignores(self, path: Path) -> bool:
        return self._matches(path) and not self.tracks(path)

    def tracks(self, path: Path) -> bool:
        return bytes(path.relative_to(self.top)) in self.tracked

    def _matches(self, path: Path) -> bool:
        for base, spec in reversed(self.specs):
            verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * path.is_dir()).include
            if verdict is not None:
                return verdict
        return False


def _tracked(top: Path, root: Path) -> frozenset[bytes]:
    index, inside = top / ".git" / "index", b"" if root == top else bytes(root.relative_to(top))
    names = set()
    for found in _INDEX_ENTRY.finditer(index.read_bytes() if index.is_file() else b""):
        length, name = found[0][0], found[0][1:]
        if length == len(name) and name.startswith(inside):
            while name and name not in names:
                names.add(name)
                name = name.rpartition(b"/")[0]
    return frozenset(names)
