import os

import pytest

from evolog.engine.models.endpoints import PROVIDERS


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    names = {name for each in PROVIDERS.values() for name in each.key_variables + each.url_variables}
    for name in names & os.environ.keys():
        monkeypatch.delenv(name)
