import pytest

from support.story import story


@pytest.fixture(scope="session")
def stories(tmp_path_factory):
    """A log that no test changes: `hostile`, `falling`, `evolved` and, last, `plain`."""
    folder = tmp_path_factory.mktemp("stories")
    db = folder / "evolog.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        story(hostile=True).run(db, "hostile", budget=8)
        story(direction="minimize").run(db, "falling", budget=10)
        story().run(db, "evolved", budget=120, workers=3, search="evolution")
        story().run(db, "plain", budget=24, workers=3)
    return db


@pytest.fixture(autouse=True)
def refresh_at_once(monkeypatch):
    """A screen's pause between two reads follows the machine's speed, and a test looks right after its keys."""
    monkeypatch.setattr("evolog.tui.app.screens.loader.COOLDOWN", 0)
