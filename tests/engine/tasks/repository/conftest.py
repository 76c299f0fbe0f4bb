import sys
from contextlib import asynccontextmanager

import pytest

from evolog.engine.tasks.contract import Host, Trial
from evolog.engine.tasks.evaluators import open_evaluator
from evolog.engine.tasks.repository.loading import load_repository
from evolog.engine.tasks.timing import pairs


@pytest.fixture(autouse=True)
def few_pairs(monkeypatch):
    """The gains in these tests are large."""
    monkeypatch.setattr(pairs, "MAX_PAIRS", 3)
    monkeypatch.setattr(pairs, "MAX_HOLDOUT_PAIRS", 4)


class Repository:
    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text.encode())
        return self.path

    def contents(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    @asynccontextmanager
    async def evaluator(self, files, sandbox="auto", **settings):
        """Gives a function that evaluates a candidate's text, or without one the original."""
        loaded = load_repository(self.write(files), settings)
        self.task, initial = loaded.task, loaded.contents[loaded.task.initial].decode()
        async with open_evaluator(loaded.task, loaded.contents.__getitem__, Host(sys.executable, sandbox)) as opened:
            yield lambda code=initial, **more: opened.evaluate(Trial(code, 0, **more))


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "my repository")
