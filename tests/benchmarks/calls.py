"""The client's processor time for a call to a scripted server in another process: python tests/benchmarks/calls.py"""

import asyncio
import multiprocessing
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.models.model import ModelOptions, Request
from evolog.engine.models.providers import connect
from support.billing import Generation, chat_events, encoded
from support.model_server import ModelServer, Response, completion

TEXT = "".join(f"    x{line} = step(x{line - 1}, {line})\n" for line in range(250))
ANSWERS = {
    "short": completion("    return 1\n"),
    "250 lines, whole": completion(TEXT),
    "250 lines, in 180 events": Response(200, b"".join(map(encoded, chat_events(Generation(TEXT))))),
}


async def measure(url, name, calls=300):
    model = connect("m", ModelOptions(base_url=url))
    await model.complete(Request(name, TEXT))
    began = time.process_time()
    for _ in range(calls):
        await model.complete(Request(name, TEXT))
    print(f"{name:26} {1000 * (time.process_time() - began) / calls:5.2f} ms a call")
    await model.aclose()


if __name__ == "__main__":
    server = ModelServer(lambda request: ANSWERS[request.system])
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    for name in ANSWERS:
        asyncio.run(measure(server.url, name))
