"""Commit a change on a new branch of the user's repository."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError, SetupError
from .patch import Change


def commit_on_branch(folder: Path, branch: str, change: Change, message: str) -> str:
    """Returns the commit. The work tree, the index and HEAD are left alone.

    Where the change builds on work that is not committed, that comes first, as a commit of its own.
    """
    with TemporaryDirectory(prefix="evolog-") as scratch:
        git = _Git(folder, Path(scratch, "index"))
        if git.attempt("rev-parse", "--git-dir") is None:
            raise InputError(f"{folder} is not in a git repository. Use --patch, or run `git init` there.")
        if (
            branch.startswith("-")
            or branch == "HEAD"
            or git.attempt("check-ref-format", f"refs/heads/{branch}") is None
        ):
            raise InputError(f"'{branch}' is not a name that git allows for a branch.")
        if git.attempt("rev-parse", "--verify", f"refs/heads/{branch}"):
            raise InputError(f"There is already a branch '{branch}'. Choose another name.")
        head = git.attempt("rev-parse", "--verify", "HEAD")
        if not head:
            raise InputError(f"The repository at {folder} has no commit yet. Make one, or use --patch.")
        before, after = (git.tree(head, {name: both[side] for name, both in change.items()}) for side in (0, 1))
        if tree := git.applied(head, before, after):
            commit = git.commit(tree, head, message)
        else:
            base = git.commit(before, head, "Save the uncommitted work that the next commit builds on")
            commit = git.commit(after, base, message)
        git("update-ref", "-m", "evolog best --branch", f"refs/heads/{branch}", commit, "")
        return commit


class _Git:
    """With an index of its own."""

    def __init__(self, folder: Path, index: Path) -> None:
        self._folder, self._env = folder, {**os.environ, "GIT_INDEX_FILE": str(index)}

    def __call__(self, *words: str, stdin: bytes = b"") -> str:
        done = self._run(words, stdin)
        if done.returncode:
            raise SetupError(f"git {words[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(done.stdout).rstrip("\n")

    def attempt(self, *words: str, stdin: bytes = b"") -> str | None:
        done = self._run(words, stdin)
        return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def tree(self, head: str, files: Mapping[str, bytes]) -> str:
        self("read-tree", head)
        prefix = self("rev-parse", "--show-prefix")
        for name, content in files.items():
            blob = self("hash-object", "-w", "--stdin", "--path", name, stdin=content)
            mode = self("--literal-pathspecs", "ls-files", "--stage", "--", name).partition(" ")[0]
            mode = mode or ("100755" if os.access(self._folder / name, os.X_OK) else "100644")
            self("update-index", "--add", "--cacheinfo", mode, blob, prefix + name)
        return self("write-tree")

    def applied(self, head: str, before: str, after: str) -> str | None:
        """The tree of `head` with the change from one tree to the other, if that applies."""
        self("read-tree", head)
        diff = self._run(("diff-tree", "-p", "--binary", before, after), b"").stdout
        return (
            None if self.attempt("apply", "--cached", "--whitespace=nowarn", stdin=diff) is None else self("write-tree")
        )

    def commit(self, tree: str, parent: str, message: str) -> str:
        for role in ("AUTHOR", "COMMITTER"):
            if self.attempt("var", f"GIT_{role}_IDENT") is None:
                self._env |= {f"GIT_{role}_NAME": "evolog", f"GIT_{role}_EMAIL": "evolog@localhost"}
        return self("commit-tree", tree, "-p", parent, stdin=message.replace("\0", "").encode(errors="replace"))

    def _run(self, words: tuple[str, ...], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", *words], cwd=self._folder, env=self._env, input=stdin, capture_output=True)
        except FileNotFoundError as error:
            raise SetupError(f"--branch needs {error.filename}, which is not there. Use --patch.") from None
