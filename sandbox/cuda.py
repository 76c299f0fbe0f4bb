"""Starting CUDA inside the sandbox, to learn whether a GPU task would work."""

from pathlib import Path

from .jobs import Backend, Command, Job
from .sandbox import Sandbox

_START = """
import ctypes, sys
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(f"the driver cannot be loaded: {error}")
context = ctypes.c_void_p()
for name, *args in [("cuInit", 0), ("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)]:
    if code := getattr(driver, name)(*args):
        sys.exit(f"{name} returned error {code}")
"""


async def probe_cuda(backend: Backend, python: str | Path) -> str | None:
    """None if a job can create a context on the first GPU, else why not."""
    async with Sandbox(backend, python=python) as sandbox:
        result = await sandbox.run(Job(Command([sandbox.description["python"], "-c", _START]), gpu=0))
    return result.error and (result.stderr.strip() or result.error)
