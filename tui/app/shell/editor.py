"""Editing a candidate by hand, and telling the run the result."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ....engine.errors import SetupError
from ... import text
from ..widgets.dialogs import USER_ERRORS, ask
from ..widgets.keys import key
from ..widgets.theme import WARN
from .commands import run_command
from .frame import Frame


class Editing(Frame):
    BINDINGS = [key("E", "edit", "edit", "Edit the candidate in $EDITOR, and have the result scored", group="Steer")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action != "edit":
            return super().check_action(action, parameters)
        run, candidate = self.moment.run, self.moment.candidate
        possible = not self.read_only and run.task.format not in ("imported", "function")
        return possible and (bool(candidate and candidate.code) or None)

    def action_edit(self) -> None:
        from ....engine.reports.saving import save_program  # Too slow to import for the first screen.

        run, candidate = self.moment.run, self.moment.candidate
        assert candidate
        folder, changed = Path(mkdtemp(prefix="evolog-edit-")), False
        try:
            paths = save_program(run, candidate, folder, as_folder=True, force=True)
            before = [path.read_bytes() for path in paths]
            with self.app.suspend():
                status = _open_editor(paths)
            changed = before != [path.read_bytes() for path in paths]
            if status and not changed:
                raise SetupError(f"The editor ended with status {status}. Set $EDITOR to the command of yours.")
        except USER_ERRORS as error:
            self.show_error(error)
        else:
            if changed:
                source = paths[0] if len(paths) == 1 else folder
                words = f"Say what you changed, for later prompts. Esc leaves the edit unscored, in {source}."
                title = f"Score your edit of #{candidate.id}"
                ask(
                    self,
                    title,
                    lambda note: self.attempt(self._tell(folder, source, run.name, candidate.id, note)),
                    words=words,
                )
            else:
                self.flash("Nothing was changed.", WARN)
        if not changed:
            shutil.rmtree(folder)

    async def _tell(self, folder: Path, source: Path, run: str, parent: int, note: str) -> None:
        self.flash("Scoring your edit…")
        try:
            flags = f"--parent={parent}", f"--note={note}"
            verdict = await run_command(self.moment.log.path, "tell", *flags, "--", str(source), run)
        except SetupError as error:
            raise SetupError(f"{error}\nYour edit is in {source}.") from error
        shutil.rmtree(folder)
        self.notify(_sentence(verdict), timeout=10, markup=False)
        if self.moment.name == run and self.moment.selected in (None, parent) and self.is_current:
            self.inspect(verdict["candidate"])


def _open_editor(paths: list[Path]) -> int:
    """The variable is a shell command, as git takes it. The paths come from the log, so they stay out of that."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    return subprocess.call(["sh", "-c", f'{editor} "$@"', editor, *paths])


def _sentence(verdict: dict[str, Any]) -> str:
    result = (
        verdict["status"].replace("_", " ") if verdict["score"] is None else f"scored {text.score(verdict['score'])}"
    )
    return f"Your edit is #{verdict['candidate']}: {result}{', the new best' * verdict['new_best']}."
