import os

import pytest

from evolog.engine.models.endpoints import PROVIDERS
from evolog.engine.models.model import ModelError, ModelOptions, Request
from evolog.engine.models.providers import connect
from support.model_server import ModelServer

ASK = Request("be brief", "hello")


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    names = {name for each in PROVIDERS.values() for name in each.key_variables + each.url_variables}
    for name in names & os.environ.keys():
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def shared_server():
    with ModelServer(None) as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.requests.clear()
    return shared_server


@pytest.fixture
def call(server):
    """One call to a server that gives these answers in turn: its reply, or its error."""

    async def call(*answers, name="m", request=ASK, **options):
        queue = list(answers)
        server.respond = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]
        model = connect(name, ModelOptions(**{"base_url": server.url} | options))
        try:
            return await model.complete(request)
        except ModelError as error:
            return error
        finally:
            await model.aclose()

    return call
