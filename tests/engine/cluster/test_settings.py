"""What needs no scheduler: settings, trust, mistakes, and the parts of a transfer."""

import hashlib
import os
import socket
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.cluster import modules, opening, parcel, wire
from evolog.engine.cluster.settings import cluster_of, scheduler_address, settled
from evolog.engine.config import configure, trust
from evolog.engine.config.values import Typed
from evolog.engine.errors import InputError, SetupError
from evolog.engine.runs import launch
from evolog.engine.settings import Settings, cores
from evolog.engine.tasks.contract import Cluster, Outcome
from evolog.eventlog import events as ev
from evolog.eventlog.texts import text_id
from support.runs import make_task
from support.simulation import Simulation, finish
from support.tasks import load


def new(suggested={}, **given):  # noqa: B006
    return configure.for_new_run(suggested, {key: Typed(value) for key, value in given.items()})[0]


def changed(old, **given):
    return configure.changed(old, {key: Typed(value) for key, value in given.items()})[0]


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("head", "tcp://head:8786"),
        (" Head:9000 ", "tcp://head:9000"),
        ("TLS://head:1/", "tls://head:1"),
        ("[::1]:5", "tcp://[::1]:5"),
        ("here.json", os.path.abspath("here.json")),  # noqa: PTH100
    ],
)
def test_an_address_as_people_type_it(typed, address):
    assert new(cluster=typed).cluster == address


@pytest.mark.parametrize("typed", ["http://head:8787/status", "head:port", "head:99999", "me:pw@head", "a b", ":1"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(InputError, match="HOST:PORT"):
        new(cluster=typed)


@settings(derandomize=True, max_examples=int(os.environ.get("EXAMPLES", 60)), deadline=None)
@given(
    st.lists(st.sampled_from(["tls://", "~", ".json", "::1", "86", *":/[]@%. \0"]) | st.text(max_size=2)).map("".join)
)
def test_any_text_is_an_address_or_is_refused(typed):
    with suppress(InputError, SetupError):
        chosen = cluster_of(settled(Settings(), Settings(cluster=typed or " "), (), ""))
        assert scheduler_address(chosen) == chosen.address


def test_a_file_that_no_scheduler_wrote_is_refused(tmp_path):
    path = tmp_path / "scheduler.json"
    path.write_bytes(b'{"address": "head"}')
    assert scheduler_address(Cluster(str(path))) == "tcp://head:8786"
    for content in (b"", b"[]", b"\xff"):
        path.write_bytes(content)
        with pytest.raises(SetupError, match="is not a"):
            scheduler_address(Cluster(str(path)))


def test_workers_follow_the_cluster_unless_the_user_gave_them():
    following = new({"workers": 3}, cluster="head")
    assert following.follow_cluster and changed(following, budget="5").follow_cluster
    assert changed(new(workers="3"), cluster="head").follow_cluster
    fixed = changed(following, workers="3")
    assert not any(each.follow_cluster for each in (fixed, changed(fixed, budget="5"), new(cluster="h", workers="3")))
    assert changed(following, cluster="none").workers == cores()


def test_the_python_of_a_cluster_is_the_workers():
    assert new(cluster="head").python == changed(new(), cluster="head").python == ""
    assert new(cluster="head", python="/only/there").python == "/only/there"
    assert configure.load("circle26", None, None, {"cluster": "head", "python": "/only/there"}).task.initial
    assert changed(new(cluster="head"), cluster="none").python == sys.executable


@pytest.mark.parametrize("key", ["cluster", "cluster_ca", "cluster_cert", "cluster_key"])
def test_a_task_may_not_name_a_cluster(key):
    with pytest.raises(InputError, match=f"may not set {key}"):
        new({key: "head"})


def test_a_log_from_elsewhere_does_not_bring_its_cluster(db, monkeypatch):
    world = Simulation(score=lambda trial: 1.0)
    assert world.run(db, budget=1, cluster="head").settings.cluster
    monkeypatch.setattr(trust, "is_trusted", lambda *_: False)
    assert world.resume(db, budget=2).settings.cluster is None


def test_mistakes_are_named_before_a_run_starts(tmp_path, db, monkeypatch):
    def start(**given):
        finish(launch.start(str(make_task(tmp_path / "task")), given, db=db))

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(SetupError, match="nothing listens there"):
            start(cluster=address)
        with pytest.raises(SetupError, match="Cannot read the scheduler's file"):
            start(cluster=str(tmp_path / "absent.json"))
        with pytest.raises(InputError, match="could reach the scheduler"):
            start(cluster=address, allow_network=True)
        with pytest.raises(InputError, match="not encrypted"):
            start(cluster=f"tcp://{address}", cluster_cert=__file__)
        with pytest.raises(InputError, match="not PEM files"):
            start(cluster=address, cluster_ca=__file__, cluster_cert=__file__)
        monkeypatch.setattr(opening, "find_spec", lambda name: None)
        with pytest.raises(SetupError, match="`cluster` extra"):
            start(cluster=address)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sets(st.binary(max_size=30), max_size=5), st.integers(1, 12))
def test_files_of_any_size_arrive_whole(tmp_path_factory, files, size):
    contents = {text_id(content): content for content in sorted(files)}
    task = ev.Task(name="", format="", fingerprint="", files={key: key for key in contents})
    sent = parcel.Parcel(task, contents.__getitem__)
    store = parcel.Store(tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("own"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parcel, "BATCH_BYTES", size)
        for batch in sent.batches(store.lacking(sent.hashes)):
            assert sum(len(part) for _, part, _ in batch) <= size
            store.receive(batch)
    assert {key: store.read(sha256) for key, sha256 in sent.texts.items()} == contents


def test_a_file_that_changed_on_its_way_is_not_kept(tmp_path_factory):
    store = parcel.Store(tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("own"))
    sha256 = hashlib.sha256(b"old").hexdigest()
    with pytest.raises(SetupError, match="arrived changed"):
        store.receive([(sha256, b"new", True)])
    assert store.lacking([sha256]) == [sha256]


def test_only_imports_that_cannot_be_done_without_are_needed(tmp_path):
    checker = (
        "import a.b, helper\nfrom c import d\ntry:\n    import optional\nexcept ImportError:\n    pass\n"
        "sys.path.append('/corpus')\nimport from_there\ndef check(answer):\n    import late\n"
    )
    (tmp_path / "helper.py").write_text("import e\n")
    loaded = load(make_task(tmp_path, checker=checker))
    assert modules.needed(loaded.task, loaded.contents.__getitem__) == ["a", "c", "e"]


def test_answers_are_checked_and_keep_odd_text():
    outcome = Outcome("crashed", output="\ud800\0", cases=(None, 1.0))
    assert wire.decode(wire.encode(wire.Answer(outcome)), Outcome).value == outcome
    for answer in ("{", b"\x80", None, '{"value": {"status": "won"}}', '{"value": {"status": "scored", "score": "1"}}'):
        assert "malformed" in wire.decode(answer, Outcome).refusal
