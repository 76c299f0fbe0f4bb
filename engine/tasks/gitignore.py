"""What git ignores. Git itself is not run, since a downloaded repository's config can run commands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from ..errors import InputError


@dataclass(frozen=True)
class GitRules:
    top: Path
    index: bytes = b""
    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()

    @classmethod
    def around(cls, root: Path) -> Self:
        """The rules that come from above `root`. A task kept in an ignored folder has none."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        index = top / ".git" / "index"
        rules = cls(top, index.read_bytes() if index.is_file() else b"").within(top, ".git/info/exclude")
        for folder in reversed(root.parents):
            if folder.is_relative_to(top):
                rules = rules.within(folder)
        return cls(top) if root != top and rules._matches(root) else rules

    def within(self, folder: Path, file: str = ".gitignore") -> Self:
        if not (folder / file).is_file():
            return self
        lines = (folder / file).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        try:
            return replace(self, specs=(*self.specs, (folder, GitIgnoreSpec.from_lines(lines))))
        except ValueError as error:
            raise InputError(f"Cannot read {folder / file}: {error}") from None

    def ignores(self, path: Path) -> bool:
        return self._matches(path) and not self._is_tracked(path)

    def _matches(self, path: Path) -> bool:
        for base, spec in reversed(self.specs):
            verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * path.is_dir()).include
            if verdict is not None:
                return verdict
        return False

    def _is_tracked(self, path: Path) -> bool:
        """Git's index holds each tracked path between its length and a NUL."""
        name = bytes(path.relative_to(self.top))
        entry = name + b"/" if path.is_dir() else len(name).to_bytes(2) + name + b"\0"
        return entry in self.index
