"""A user's own method, from a file or an entry point."""

import re
import shlex
from pathlib import Path

import pytest

from evolog.engine.errors import InputError, SetupError
from evolog.engine.policies.registry import built_in
from support.landscapes import world
from support.runs import assert_sound, column, evolog

PAGE = (Path(__file__).parents[4] / "docs" / "search.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
HEAD = "from evolog import Choice, PolicyChanged, SearchMethod\n"
CHOOSE = "    def choose(self, run, rng):\n        return Choice(operator='improve', parents=(0,), reason='again')\n"


def saved(folder, source, name="my.py"):
    (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return str(folder / name)


def test_the_example_in_the_docs_runs_resumes_and_replays(db, tmp_path):
    assert len(EXAMPLE.splitlines()) < 30
    saved(tmp_path, EXAMPLE, "anneal.py")
    evolog(*shlex.split(re.search(r"^evolog (run .*anneal.py.*)", PAGE, re.M)[1]), db=db, cwd=tmp_path)
    assert column(db, "SELECT count(*) FROM candidates WHERE tags LIKE '%tolerance%'") == [20]
    assert_sound(db)


def test_the_example_accepts_worse_programs_only_when_warm(db, tmp_path):
    def steps_down(temperature):
        search = saved(tmp_path, EXAMPLE)
        world().run(db, search=search, budget=10, **{"anneal.temperature": temperature})
        run = world().resume(db, budget=25)
        scores = [run.candidates[each.parent].score for each in run.candidates[1:]]
        return scores != sorted(scores)

    assert (steps_down(0), steps_down(10)) == (False, True)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Odd name.v2.PY", ("\ufeff" + EXAMPLE).replace("\n", "\r\n")),
        ("base.py", f"{HEAD}class Base(SearchMethod):\n{CHOOSE}class Mine(Base): pass\n"),
        ("heir.py", "from evolog.engine.policies.search.greedy import Greedy\nclass Mine(Greedy): pass\n"),
    ],
)
def test_files_as_people_write_them(db, tmp_path, name, source):
    run = world().run(db, search=saved(tmp_path, source, name), budget=3)
    assert {each.method for each in run.candidates[1:]} in ({"anneal"}, {"Mine"})
    assert built_in("greedy").name == "greedy"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError"),
        ("\n\nimport not_there", "line 3: ModuleNotFoundError"),
        ("x = 1".encode("utf-16"), "Cannot load"),
        (HEAD, "one subclass of evolog.SearchMethod, not 0"),
        (f"{HEAD}class A(SearchMethod):\n{CHOOSE}class B(SearchMethod):\n{CHOOSE}", "not 2"),
        (f"{HEAD}class A(SearchMethod): pass", "must define choose"),
        (f"{HEAD}class A(SearchMethod):\n    name: str = 'a'\n{CHOOSE}", "no annotation"),
        (f"{HEAD}class A(SearchMethod):\n    name = 'a/b'\n{CHOOSE}", "no dot, slash"),
        (f"{HEAD}class A(SearchMethod):\n    options: dict = {{}}\n{CHOOSE}", "evolog.Options"),
        (EXAMPLE.replace("options: AnnealOptions =", "options ="), "options: MyOptions = "),
        (f"{HEAD}class A(SearchMethod):\n    def __post_init__(self): 1 / 0\n{CHOOSE}", "line 3: ZeroDivisionError"),
    ],
)
def test_a_faulty_file_is_refused_before_anything_is_logged(db, tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        world().run(db, search=saved(tmp_path, source))
    assert not db.exists()


def test_a_missing_file_is_named(db, tmp_path):
    with pytest.raises(InputError, match=r"gone\.py: No such file"):
        world().run(db, search=str(tmp_path / "gone.py"))
    with pytest.raises(InputError, match="No such file"):
        world().run(db, search="~no-such-user/my.py")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (CHOOSE.replace("(0,)", "(7,)"), "does not exist"),
        (CHOOSE.replace("(0,)", "run.top(9)[5]"), r"'A' failed in .*my\.py, line 6: IndexError"),
        ("    def choose(self, run, rng): return 0, 1\n", r"my\.py: TypeError: choose must return a Choice or None"),
        ("    def choose(self, run): pass\n", r"my\.py: TypeError: .* takes 2 positional"),
        ("    def settled(self, run, new): {0: 0}[new.id]\n", r"my\.py, line 5: KeyError: 1"),
        ("    def act(self, run, rng): return 'cool'\n", "act must return a PolicyChanged or None"),
        ("    def act(self, run, rng): return PolicyChanged('a', 'b', 'c')\n", "1000 changes in a row.* is 'A'"),
    ],
)
def test_a_mistake_stops_the_run_which_resumes_once_the_file_is_mended(db, tmp_path, mistake, message):
    source = f"{HEAD}class A(SearchMethod):\n{CHOOSE}"
    with pytest.raises(SetupError, match=message):
        world().run(db, search=saved(tmp_path, source + mistake), budget=3)
    assert column(db, "SELECT status FROM runs") == ["failed"]
    saved(tmp_path, source)
    assert world().resume(db).usage.proposed == 3


def test_a_mistake_in_reading_the_history_is_not_blamed_on_the_log(db, tmp_path):
    source = f"{HEAD}class A(SearchMethod):\n{CHOOSE}"
    world().run(db, search=saved(tmp_path, source), budget=1)
    saved(tmp_path, f"{source}    def settled(self, run, new): new.tags['mine']\n")
    with pytest.raises(SetupError, match="line 5: KeyError"):
        world().resume(db, budget=2)


def test_an_entry_point(db, tmp_path, monkeypatch):
    saved(tmp_path, f"{HEAD}class Walk(SearchMethod):\n{CHOOSE}", "walking_package.py")
    (info := tmp_path / "walking-1.0.dist-info").mkdir()
    saved(info, "Metadata-Version: 2.1\nName: walking\nVersion: 1.0\n", "METADATA")
    saved(info, "[evolog.search]\nwalk = walking_package:Walk\nlost = walking_package:Lost\n", "entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path)
    assert world().run(db, search="walk", budget=3).candidates[-1].method == "walk"
    assert_sound(db)
    with pytest.raises(InputError, match="walking_package:Lost"):
        world().run(db, search="lost")
    with pytest.raises(InputError, match="walk"):
        world().run(db, search="wlak")
