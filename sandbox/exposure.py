"""What of this machine every job may see: system folders, toolchains, the interpreter, a few variables."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .inside.landlock import within
from .jobs import SandboxError, Tree

INSIDE = Path(__file__).resolve().parent / "inside"
MIN_PYTHON = [3, 8]
_LOADER_CACHE = Path("/etc/ld.so.cache")

# By name, since root could read /etc/shadow, and containers keep projects in /usr/src.
_SYSTEM = {
    "/": "bin sbin lib lib32 lib64 libx32 nix/store",
    "/usr": "bin sbin lib lib32 lib64 libx32 libexec include share *-linux-gnu",
    "/usr/local": "bin sbin lib lib64 libexec include share go cuda* julia* openjdk*",
    "/etc": "alternatives ld.so.* localtime timezone passwd group nsswitch.conf os-release locale.alias "
    "mime.types fonts java* python3* R matplotlibrc gitconfig gitattributes perl maven texmf ssl/openssl.cnf",
    "/sys": "devices/system/cpu devices/system/node kernel/mm/transparent_hugepage",
}
_FOR_NETWORK = {"/etc": "hosts resolv.conf gai.conf services protocols ssl/certs ssl/*.* pki/ca-trust pki/tls/certs"}
_FOR_GPUS = {"/sys": "devices bus/pci module/nvidia*", "/usr/local": "nvidia/bin nvidia/lib*"}
# Not a whole prefix: a virtual environment can be the project's folder, and conda keeps tokens in its own.
_IN_PREFIX = "bin lib lib64 libexec include pyvenv.cfg"
_IN_CONDA = "share ssl targets compiler_compat *-linux-gnu"
_IN_TOOLCHAIN = "bin lib lib64 libexec include share conf jmods Cellar opt ssl/openssl.cnf *-linux-gnu"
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


Import = tuple[str | None, str]
"""An editable install within a project: a package and its path, or None and a folder on `sys.path`."""


@dataclass(frozen=True)
class Exposure:
    python: str
    python_version: str
    read: list[Path]
    listed: list[Path]
    """Folders that imports must list, though only some of their contents may be read."""
    devices: list[Path]
    env: dict[str, str]
    imports: dict[Tree, list[Import]]
    hidden_programs: dict[str, Path]
    """Programs on the user's PATH that jobs do not have."""


async def survey(
    python: str | Path, network: bool, allowed: Sequence[Path], trees: Sequence[Tree], editable: bool
) -> Exposure:
    facts = json.loads(await _ask(python))
    version = ".".join(map(str, facts["version"]))
    if facts["version"] < MIN_PYTHON:
        raise SandboxError(f"{python} is Python {version}. Choose 3.8 or later with --python.")
    executable = Path(facts["executable"])
    devices = gpu_devices()
    read, env = [INSIDE, executable], dict(_FIXED_ENV)
    for table in (_SYSTEM, _FOR_NETWORK if network else {}, _FOR_GPUS if devices else {}):
        read += [path for top, names in table.items() for path in _find(Path(top), names)]
    for prefix in map(Path, facts["prefixes"]):
        read += _find(prefix, f"{_IN_PREFIX} {_IN_CONDA}" if (prefix / "conda-meta").is_dir() else _IN_PREFIX)

    rustup = Path(os.environ.get("RUSTUP_HOME") or Path(os.environ.get("HOME", "/"), ".rustup"))
    if os.access(rustup, os.R_OK):
        read.append(rustup)
        env["RUSTUP_HOME"] = str(rustup)

    listed: list[Path] = []
    installs: list[tuple[str | None, Path]] = [(package, Path(path)) for package, path in facts["editable"]]
    for entry in map(Path, facts["path"]):
        if entry.exists() and not covered(entry, read):
            if entry.name.endswith("-packages") or entry.is_file():
                read.append(entry)
            else:
                installs.append((None, entry))
    for package, entry in installs if editable else ():
        if package is None:
            code = list(_code_in(entry, listed))
        else:
            code = list(_package(entry, listed)) if entry.is_dir() else _find(entry.parent, f"{entry.name}.py")
        read += [path for path in code if not any(_name_in(tree, path) for tree in trees)]  # a copy stands in
    imports = {
        tree: [(package, name) for package, path in installs if (name := _name_in(tree, path))] for tree in trees
    }

    if facts["user_base"]:
        env["PYTHONUSERBASE"] = facts["user_base"]
    programs = _folders([str(executable.parent), *os.get_exec_path(), "/usr/bin", "/bin"])
    libraries = _folders(os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    for folder in _uncovered(programs, read):
        read += _toolchain(folder)
    for folder in _uncovered([*libraries, *_loader_folders()], read):
        read += [folder] if folder.name in ("lib", "lib64") and _is_installed(folder) else _find(folder, "*.so *.so.*")
    hidden = _uncovered(programs, [*read, *allowed])
    env["PATH"] = os.pathsep.join(str(folder) for folder in programs if folder not in hidden)
    if libraries:
        env["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    hidden_programs = {
        path.name: path
        for folder in reversed(hidden)
        for path in folder.glob("*")
        if not shutil.which(path.name, path=env["PATH"])
    }
    return Exposure(str(executable), version, read, listed, devices, env, imports, hidden_programs)


def gpu_devices() -> list[Path]:
    return [path for path in _find(Path("/dev"), "nvidia* dxg") if path.is_char_device()]  # dxg is WSL's


def covered(path: Path, folders: Sequence[Path]) -> bool:
    return not _uncovered([path], folders)


def _uncovered(paths: Sequence[Path], folders: Sequence[Path]) -> list[Path]:
    real = {os.path.realpath(folder) for folder in folders}
    return [path for path in paths if not any(within(os.path.realpath(path), folder) for folder in real)]


def _name_in(tree: Tree, path: Path) -> str | None:
    """The name of a file, folder or module of the project, if the tree holds a copy of it."""
    if not tree.at or not path.resolve().is_relative_to(tree.at.resolve()):
        return None
    name = str(path.resolve().relative_to(tree.at.resolve()))
    copy = tree.source.resolve() / name
    return name if copy.resolve() == copy and (copy.exists() or Path(f"{copy}.py").exists()) else None


def _folders(names: list[str]) -> list[Path]:
    return [Path(name) for name in dict.fromkeys(names) if name.startswith("/") and os.access(name, os.R_OK)]


def _loader_folders() -> list[Path]:
    """Where the loader's cache finds libraries, such as a GPU driver's in a container."""
    with suppress(OSError):
        names = re.findall(rb"(?<=\0)(/[^\0]+)/lib[^/\0]+(?=\0)", _LOADER_CACHE.read_bytes())
        return _folders([os.fsdecode(name) for name in dict.fromkeys(names)])
    return []


def _toolchain(folder: Path) -> list[Path]:
    """What the programs in a folder on PATH need. Another Python environment is not the task's."""
    prefix = folder.parent
    if folder.name != "bin" or not _is_installed(folder) or (prefix / "pyvenv.cfg").exists():
        return []
    # Only Go keeps in `src` what it needs to build.
    return _find(prefix, _IN_TOOLCHAIN + " pkg src go.env VERSION" * (prefix / "go.env").exists())


def _is_installed(folder: Path) -> bool:
    """Whether a `bin` or `lib` is installed software. A person's own scripts and projects can hold keys."""
    home, prefix = Path(os.environ.get("HOME", "/")).resolve(), folder.resolve().parent
    is_personal = home.is_relative_to(prefix) or prefix == home / ".local"
    return not is_personal and not any(os.path.lexists(prefix / mark) for mark in _PROJECT_MARKS)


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
