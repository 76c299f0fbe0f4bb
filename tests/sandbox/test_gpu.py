"""What CUDA needs of the sandbox, shown with a stand-in for the driver that makes the same calls. No GPU is used."""

import json
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

import evolog.sandbox
from evolog.sandbox import Command, Job, exposure
from evolog.tui.cli.doctor import doctor
from support.sandboxes import BACKENDS, VARIANTS, started, value

DRIVER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int cuInit(int flags) {
    char path[64];
    sprintf(path, "/proc/self/task/%d/comm", gettid());
    if (write(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666), "cuda", 4) != 4) return 304;
    struct sockaddr_un address = {AF_UNIX};
    sprintf(address.sun_path + 1, "evolog-test-%d", getpid());
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 1)) return 305;
    fd = shm_open("/evolog-test-batch", O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || posix_fallocate(fd, 0, 4096)) return 306;
    return mmap(0, 4096, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED ? 307 : 0;
}
int cuDevicePrimaryCtxRetain(void *context, int device) { return open("/dev/full", O_RDWR) < 0 ? 100 : 0; }
"""
START = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("nvidia")
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1", "-lrt"]
    subprocess.run(build, input=DRIVER.encode(), check=True)
    (folder / "notes.txt").touch()
    return folder


@pytest.fixture(autouse=True)
def gpu(driver, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for module in (exposure, evolog.sandbox):
        monkeypatch.setattr(module, "gpu_devices", lambda: [Path("/dev/full")])


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
async def test_the_driver_starts_in_any_process_of_job_after_job(variant, network, driver):
    sandbox = await started(variant, network=network)
    try:
        job = Job(Command(["sh", "-c", f'python -c "{START}"; cat {driver}/notes.txt || echo hidden']), gpu=0)
        assert [(await sandbox.run(job)).stdout for _ in range(2)] == ["0\nhidden\n"] * 2
    finally:
        await sandbox.close()


async def test_a_folder_in_the_loaders_cache_is_readable(driver, monkeypatch, tmp_path):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setattr(exposure, "_LOADER_CACHE", cache := tmp_path / "ld.so.cache")
    cache.write_bytes(b"glibc-ld.so.cache1.1\0%s/libcuda.so.1\0" % bytes(driver))
    async with evolog.sandbox.Sandbox() as sandbox:
        assert (
            await value(sandbox, "return open(args[0], 'rb').read(4)[1:].decode()", f"{driver}/libcuda.so.1") == "ELF"
        )


def test_doctor_starts_cuda_under_each_back_end(tmp_path):
    report = json.loads(CliRunner().invoke(doctor, ["--json", "--db", str(tmp_path / "evolog.db")]).stdout)
    assert report["cuda"] == {name: state for name, state in report["sandbox"].items() if state["works"]}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("source", "warm"),
    [
        ("import tempfile; tempfile.mkdtemp()", True),
        ("device = open('/dev/full')", False),
        ("import json, gone", False),
    ],
)
async def test_a_module_is_not_preloaded_if_that_would_start_cuda_or_fail(backend, source, warm, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (next(tmp_path.glob("lib/*/site-packages")) / "heavy.py").write_text(source)
    sandbox = await started(backend, python=tmp_path / "bin/python", preload=["absent.part", "wave", "heavy"])
    try:
        assert await value(sandbox, "return 'wave' in sys.modules") == warm
    finally:
        await sandbox.close()


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_compilers_cache_does_not_outlive_its_job(backend, tmp_path):
    sandbox = await started(backend, env={"TRITON_CACHE_DIR": str(tmp_path)}, read=[tmp_path])
    try:
        for _ in range(2):
            await value(sandbox, "os.makedirs(os.environ['TRITON_CACHE_DIR'] + '/kernel')")
    finally:
        await sandbox.close()
