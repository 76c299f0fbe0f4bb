"""What of this machine every job may see: system folders, toolchains, the interpreter, a few variables."""

import asyncio
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .jobs import SandboxError

INSIDE = Path(__file__).resolve().parent / "inside"
OLDEST_PYTHON = [3, 8]

# By name, since root could read /etc/shadow, and containers keep projects in /usr/src.
_SYSTEM = {
    "/": "bin sbin lib lib32 lib64 libx32 nix/store",
    "/usr": "bin sbin lib lib32 lib64 libx32 libexec include share *-linux-gnu",
    "/usr/local": "bin sbin lib lib64 libexec include share go cuda* julia* openjdk* cargo/bin",
    "/etc": "alternatives ld.so.* localtime timezone passwd group nsswitch.conf os-release locale.alias "
    "mime.types fonts java* python3* R matplotlibrc",
    "/sys": "devices/system/cpu devices/system/node kernel/mm/transparent_hugepage",
}
_FOR_NETWORK = {"/etc": "hosts resolv.conf gai.conf services protocols ssl/certs ssl/*.* pki/ca-trust pki/tls/certs"}
_FOR_GPUS = {"/sys": "devices bus/pci module/nvidia*"}
# Not a whole prefix: a virtual environment can be the project's folder, and conda keeps tokens in its own.
_IN_PREFIX = "bin lib lib64 libexec include pyvenv.cfg"
_IN_CONDA = "share ssl targets compiler_compat *-linux-gnu"
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git", ".env", "evolog.db")

_FIXED_ENV = {
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # what a job printed survives its being killed
    "MPLBACKEND": "Agg",
    "CUDA_VISIBLE_DEVICES": "",
    # Jobs run side by side, and a pool of threads does not survive a fork.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
}


@dataclass(frozen=True)
class Exposure:
    python: str
    python_version: str
    read: list[Path]
    listed: list[Path]
    """Folders that imports must list, though only some of their contents may be read."""
    devices: list[Path]
    env: dict[str, str]


async def survey(python: str | Path, network: bool) -> Exposure:
    facts = json.loads(await _ask(python))
    version = ".".join(map(str, facts["version"]))
    if facts["version"] < OLDEST_PYTHON:
        raise SandboxError(f"{python} is Python {version}. Choose 3.8 or later with --python.")
    executable = Path(facts["executable"])
    devices = [path for path in sorted(Path("/dev").glob("nvidia*")) if path.is_char_device()]
    read, env = [INSIDE, executable], dict(_FIXED_ENV)
    for table in (_SYSTEM, _FOR_NETWORK if network else {}, _FOR_GPUS if devices else {}):
        for folder, names in table.items():
            read += _find(Path(folder), names)
    for prefix in map(Path, facts["prefixes"]):
        read += _find(prefix, f"{_IN_PREFIX} {_IN_CONDA}" if (prefix / "conda-meta").is_dir() else _IN_PREFIX)

    rustup = Path(os.environ.get("RUSTUP_HOME") or Path(os.environ.get("HOME", "/"), ".rustup"))
    if os.access(rustup, os.R_OK):
        cargo = Path(os.environ.get("CARGO_HOME") or rustup.parent / ".cargo")
        read += [rustup, *_find(cargo, "bin")]
        env["RUSTUP_HOME"] = str(rustup)

    listed: list[Path] = []
    for entry in map(Path, facts["path"]):
        if entry.exists() and not covered(entry, read):
            read += [entry] if entry.name.endswith("-packages") or entry.is_file() else _code_in(entry, listed)
    for entry in map(Path, facts["editable"]):
        read += _package(entry, listed) if entry.is_dir() else _find(entry.parent, f"{entry.name}.py")

    if facts["user_base"]:
        env["PYTHONUSERBASE"] = facts["user_base"]
    for name in ("PATH", "LD_LIBRARY_PATH"):
        folders = [str(executable.parent), *os.get_exec_path(), "/usr/bin", "/bin"]
        folders = folders if name == "PATH" else os.environ.get(name, "").split(os.pathsep)
        if usable := [f for f in dict.fromkeys(folders) if f.startswith("/") and covered(Path(f), read)]:
            env[name] = os.pathsep.join(usable)
    return Exposure(str(executable), version, read, listed, devices, env)


def covered(path: Path, folders: list[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(folder.resolve()) for folder in folders)


async def _ask(python: str | Path) -> bytes:
    """The interpreter's account of itself. PYTHONPATH and the like are left out, as they are for jobs."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        process = await asyncio.create_subprocess_exec(
            python,
            INSIDE / "survey.py",
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise SandboxError(f"Cannot run {python}: {error.strerror}. Choose another with --python.") from error
    output, errors = await process.communicate()
    answer = output.rstrip().rpartition(b"\n")[2]
    if process.returncode or not answer.startswith(b'{"executable"'):
        detail = errors.decode(errors="replace").strip()[-500:]
        raise SandboxError(f"{python} is not a working Python 3. Choose another with --python. {detail}".strip())
    return answer


def _find(folder: Path, patterns: str) -> list[Path]:
    found = [path for pattern in patterns.split() for path in sorted(folder.glob(pattern))]
    return [path for path in found if os.access(path, os.F_OK)]


def _package(folder: Path, listed: list[Path]) -> Iterator[Path]:
    """A package, whole unless it is also a project's folder, where keys and logs are kept."""
    if any((folder / mark).exists() for mark in _PROJECT_MARKS):
        yield from _code_in(folder, listed)
    else:
        yield folder


def _code_in(folder: Path, listed: list[Path]) -> Iterator[Path]:
    """The modules and packages in a folder that an editable install has put on `sys.path`."""
    listed.append(folder)
    for entry in sorted(folder.iterdir()):
        if entry.suffix in (".py", ".so", ".egg-info", ".dist-info") and entry.exists():
            yield entry
        elif os.access(entry / "__init__.py", os.R_OK) and not entry.is_symlink():
            yield from _package(entry, listed)
        elif folder.name == "src" and entry.is_dir() and entry.name.isidentifier() and not entry.is_symlink():
            yield from _code_in(entry, listed)  # a namespace package
