"""Sources just past each limit, and nasty ones under it."""

import gzip
import json
import os
import sqlite3
from contextlib import closing

from support.capped import capped

COLUMNS = "id, code, parent_id, combined_score, correct"


def outcomes(*paths):
    return capped(f"""
from pathlib import Path
from evolog.engine.errors import InputError
from evolog.engine.exchange.histories.sources import read_source

for path in {list(map(str, paths))!r}:
    try:
        print("calls:", sum(len(each.calls) for each in read_source(Path(path)).runs[0].entries))
    except InputError as error:
        print(error)
""").splitlines()


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, size)
    return path


def packed(path, text, times=1):
    path.write_bytes(gzip.compress(text.encode(), 1) * times)
    return path


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_past_a_limit_is_refused_and_under_it_is_cheap(tmp_path):
    sparse(tmp_path / "large" / "programs" / "a.json", 2**26 + 1)
    prompts = {"diff": {"user": "u" * 10**6, "responses": ["r"] * 10**5}}
    replies = sparse(tmp_path / "replies" / "programs" / "a.json", 0)
    replies.write_text(json.dumps({"id": "a", "code": "", "prompts": prompts}))
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n {}) SELECT {} FROM n"
    causes = {
        sparse(tmp_path / "plain", 2**32 + 1): "more than 4,294,967,296 bytes",
        packed(tmp_path / "wide", " " * 2**22, 17): "more than 67,108,864 characters",
        packed(tmp_path / "tall", "\n" * 2_000_001): "more than 2,000,000 lines",
        tmp_path / "large": "at most 67,108,864 bytes",
        tmp_path / "replies": "calls: 100",
        database(
            tmp_path / "view", f"CREATE VIEW programs ({COLUMNS}) AS {endless.format('', 'id, 1, 1, 1, 1')}"
        ): "neither evolog nor",
        database(
            tmp_path / "default",
            f"""CREATE TABLE programs ({COLUMNS});
            INSERT INTO programs (id) {endless.format("LIMIT 9000", "id")};
            ALTER TABLE programs ADD COLUMN metadata DEFAULT '{"x" * 500_000}'""",
        ): "too large",
    }
    for cause, message in zip(causes.values(), outcomes(*causes), strict=True):
        assert cause in message
