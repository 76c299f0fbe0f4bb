"""Histories on disk, and commands run in this process."""

import json

from click.testing import CliRunner

from evolog.tui.cli import main


def line(number, parent=None, score=1.0, run="a", **more):
    return {"run": run, "id": number, "parent": parent, "score": score} | more


def jsonl(lines):
    return "".join(json.dumps(each) + "\n" for each in lines)


def write_history(path, lines):
    path.write_text(jsonl(lines), encoding="utf-8")
    return path


def command(*arguments, db, expect=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--db", str(db)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def command_json(*arguments, db):
    return json.loads(command(*arguments, "--json", db=db).stdout)
