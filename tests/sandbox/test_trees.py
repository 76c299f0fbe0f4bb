"""The contract: a job works in a private, exact copy of its project, and nothing of it reaches the next job."""

import asyncio
import os
import random
import shutil
import venv
from dataclasses import replace

import pytest

from evolog.sandbox import Command, Job, Limits, SandboxError, Tree
from evolog.sandbox.inside.copies import WorkingCopy
from evolog.sandbox.inside.inotify import Inotify
from support.sandboxes import VARIANTS, allowed, call, started, value

FILES = {
    "task/corpus.csv": b"\xef\xbb\xbfa,b\r\n",
    "task/.weights": b"3",
    "task/run.sh": b"#!/bin/sh\necho original",
    "src/packer/__init__.py": b"WHOSE = 'original'",
    "lib/__init__.py": b"WHOSE = 'original'",
    "a/same": b"a",
    "b/same": b"b",
    "b/deep/er/file": b"deep",
}
FINDER = """
import importlib.util, sys
MAPPING = {{"renamed": {!r}}}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""
LISTING = """
    os.chdir(os.environ["EVOLOG_PROJECT"])
    found = {}
    for folder, folders, files in os.walk("."):
        folders[:] = set(folders) - {".venv", "data"}
        for name in {*folders, *files} - {"job.py"}:
            path = os.path.join(folder, name)
            info = os.lstat(path)
            content = os.readlink(path) if os.path.islink(path) else os.path.isfile(path) and open(path, "rb").read()
            found[path] = [info.st_mode, os.path.islink(path) or info.st_mtime_ns, repr(content)]
    return found
"""
CHANGES = [
    "open('task/.weights', 'w').write('4')",
    "open('task/new', 'w')",
    "os.unlink('task/corpus.csv')",
    "os.chmod('task/run.sh', 0o400)",
    "os.chmod('b/deep', 0o500)",
    "os.utime('a/same', (1, 1)); os.utime('b', (1, 1))",
    "os.setxattr('a/same', 'user.note', b'x')",
    "import shutil; shutil.rmtree('b'); os.makedirs('b/deep/other')",
    "os.rename('a', 'c'); os.rename('b', 'a'); os.rename('c', 'b')",
    "os.rename('b/deep', 'moved'); open('moved/er/file', 'a').write('x')",
    "import shutil; shutil.rmtree('a'); os.symlink('b', 'a')",
    "os.unlink('task/near'); os.mkdir('task/near')",
    "os.mkfifo('b/pipe'); os.mkdir('locked', 0)",
    "import mmap; file = open('b/same', 'r+b'); memory = mmap.mmap(file.fileno(), 1); memory[0] = memory[0] + 1",
    "os.link('a/same', 'a/alias'); open('a/alias', 'w').write('z'); os.unlink('a/alias')",
    "os.link('b/deep/er/file', 'far'); open('far', 'a').write('z'); assert os.path.samefile('far', 'b/deep/er/file')",
    "fd = os.open('a', 0); os.link('../task/near', 'to', src_dir_fd=fd, dst_dir_fd=fd); open('a/to', 'a').write('z')",
]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    project, source = folder / "my prôject", folder / "source"
    for name, content in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content)
    (project / "task/run.sh").chmod(0o755)
    (project / "task/near").symlink_to("../a/same")
    shutil.copytree(project, source, symlinks=True)
    (project / "data").mkdir()
    (project / "data/big").write_text("big")
    (source / "data").symlink_to(project / "data")
    (project / ".env").write_text("key")
    venv.create(project / ".venv", symlinks=True)
    packages = next(project.glob(".venv/lib/*/site-packages"))
    (packages / "editable.pth").write_text(f"{project}/src\nimport __editable___finder")
    (packages / "__editable___finder.py").write_text(FINDER.format(str(project / "lib")))
    return Tree(source, project)


@pytest.fixture(scope="module", params=VARIANTS)
def sandbox(request, tree):
    options = {"python": tree.at / ".venv/bin/python", "private": [tree.at / "data"], "trees": [tree]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONUTF8", "1")
        running = asyncio.run(started(request.param, **options))
    yield running
    asyncio.run(running.close())


async def test_a_job_works_in_an_exact_copy_with_its_own_files_in_place(sandbox, tree):
    script = "./run.sh; cat .weights near; cmp corpus.csv -; echo new > corpus.csv; ls -A ~"
    files = {"task/run.sh": b"#!/bin/sh\necho candidate"}
    action = Command(["sh", "-ec", script], FILES["task/corpus.csv"])
    result = await sandbox.run(Job(action, files, tree=tree, cwd="task", collect=["task/corpus.csv"]))
    assert (result.status, result.stdout.replace(".imports\n", "")) == ("ok", "candidate\n3a"), result.stderr
    assert result.files["task/corpus.csv"].data == b"new\n"
    assert (tree.at / "task/corpus.csv").read_bytes() == (tree.source / "task/corpus.csv").read_bytes()
    assert result.folder.endswith("/my prôject")
    assert (result.folder == str(tree.at)) == (sandbox.description["backend"] == "bubblewrap")


async def test_whatever_a_job_changes_is_undone(sandbox, tree):
    before = await value(sandbox, LISTING, tree=tree)
    assert before["./a/same"][1] == (tree.at / "a/same").stat().st_mtime_ns
    rng = random.Random(0)
    for changes in [[change] for change in CHANGES] + [rng.sample(CHANGES, 5) for _ in range(3)]:
        await allowed(sandbox, changes, tree=tree)
        assert await value(sandbox, LISTING, tree=tree) == before, changes


@pytest.mark.parametrize("change", [change for change in CHANGES if "xattr" not in change])
def test_without_events_a_copy_is_restored_by_comparing(tree, tmp_path, monkeypatch, change):
    monkeypatch.setattr(Inotify, "open", lambda: None)
    copy = WorkingCopy(str(tree.source), str(tmp_path / "copy"))
    monkeypatch.chdir(copy.folder)
    monkeypatch.setenv("EVOLOG_PROJECT", copy.folder)
    scope = {"os": os}
    exec(f"def listing():{LISTING}", scope)
    before = scope["listing"]()
    exec(change, {"os": os})
    copy.restore()
    assert scope["listing"]() == before


async def test_editable_installs_lead_to_the_copy(sandbox, tree):
    body = """
        code = "import packer, renamed; print(packer.WHOSE, renamed.WHOSE)"
        exec(code)
        subprocess.run([sys.executable, "-c", code], check=True)
    """
    files = dict.fromkeys(["src/packer/__init__.py", "lib/__init__.py"], b"WHOSE = 'new'")
    result = await sandbox.run(call(body, files=files, tree=tree))
    assert result.stdout == "new new\n" * 2, (result.error, result.stderr)


async def test_linked_data_is_read_only_and_the_rest_of_the_project_is_hidden(sandbox, tree):
    read = "open('data/big').read()"
    denied = ["open('data/big', 'a')", "open(args[0] + '/.env')", "open(args[1] + '/a/same')"]
    paths = str(tree.at), str(tree.source)
    assert await allowed(sandbox, [read, *denied], *paths, tree=tree, read=[tree.at / "data"]) == [read]
    assert await allowed(sandbox, [read], tree=tree) == []
    assert await allowed(sandbox, ["open(args[0] + '/src/packer/__init__.py')"], *paths) == []
    with pytest.raises(SandboxError):
        await sandbox.run(call("pass", files={"data/new": b""}, tree=tree, read=[tree.at / "data"]))
    assert not (tree.at / "data/new").exists()


async def test_changes_can_be_carried_to_the_next_job(sandbox, tree):
    build = Job(Command(["sh", "-c", "mkdir -p out/bin; cp task/run.sh out/bin; ln -s bin out/to; >a/same"]), tree=tree)
    built = await sandbox.run(replace(build, collect_changes=True))
    assert set(built.files) == {"out/bin/run.sh", "out/to", "a/same"}
    again = await sandbox.run(Job(Command(["out/to/run.sh"]), built.files, tree=tree, collect=["a/same"]))
    assert (again.stdout, again.files["a/same"].mtime_ns) == ("original\n", built.files["a/same"].mtime_ns)


async def test_writing_to_the_copy_counts_against_the_disk_limit(sandbox, tree):
    body = "os.mkdir('a/new')\nfor n in range(9): open(f'a/new/{n}', 'wb').write(bytes(1 << 19))"
    result = await sandbox.run(call(body, tree=tree, limits=Limits(disk_mb=1)))
    assert result.error == "passed the disk limit of 1 MB"


async def test_files_that_no_process_opened_are_named(sandbox, tree):
    files = {"one": b"1", "a/same": b"2"}
    result = await sandbox.run(Job(Command(["sh", "-c", "cat task/near; ls -l"]), files, tree=tree, watch=list(files)))
    assert result.unread == ["one"]
