import asyncio

import pytest

from support.sandboxes import VARIANTS, started


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Folders on the host: one for every job, two private ones, and a home that none is given."""
    root = tmp_path_factory.mktemp("host") / "my tâches"
    names = "task/data.txt task/answers/key.txt hidden/labels.txt hidden/more/b.txt hidden/open.txt home/.env"
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    # Under Landlock, a folder with a private part shows only what it held when the sandbox started.
    (root / "task/lib").mkdir()
    (root / "task/lib/far.py").write_text("X = 40")
    (root / "lone.txt").write_text("lone")
    (root / "home/evolog.db").write_text("log")
    (root / "task/link").symlink_to(root / "home/.env")
    return root


@pytest.fixture(scope="session", params=VARIANTS)
def sandbox(request, host):
    private = [host / "hidden", host / "task/answers", host / "lone.txt"]
    options = {
        "read": [host / "task", host / "hidden/open.txt"],
        "private": private,
        "env": {"GIVEN": "yes"},
        "preload": ["numpy"],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-dummy")
        running = asyncio.run(started(request.param, **options))
    yield running
    asyncio.run(running.close())
