import gc
import signal
import tempfile
from pathlib import Path

import pytest

from support.runs import SPAWNED

# A shell has its background jobs ignore Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Or every full collection of garbage would look through all the tests and modules."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def private_home(homes, monkeypatch):
    """No test reads or writes the settings, the trust marks or the log of whoever runs it."""
    home = Path(tempfile.mkdtemp(dir=homes))
    (home / "config/evolog").mkdir(parents=True)
    # The tuner's candidates depend on timing, and most tests count candidates.
    (home / "config/evolog/settings.toml").write_text('tune = "off"\n')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    for name in ("EVOLOG_DB", "VIRTUAL_ENV", "CONDA_PREFIX", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    # The tests start the command hundreds of times, and compiling it anew would be most of that.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(autouse=True)
def no_engine_left():
    yield
    while SPAWNED:
        SPAWNED.pop().kill()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "evolog.db"
