"""What a project's copy leaves out, and what looks too much like a credential to be stored in the log."""

import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from ...eventlog.schema import APPLICATION_ID
from ..models.secrets import redact
from ..programs.languages import LANGUAGES

CREDENTIALS = "looks like it holds credentials"
LOG = "is a log of evolog's"
OUTPUT = "is an output, a cache or an environment"

MAX_CONFIG_BYTES = 1 << 18

_CONFIG = re.compile(r"[^.]*|\.[^.]*|.*\.(ya?ml|toml|json|ini|cfg|conf|env|properties|pem|key)", re.I | re.S)
_CREDENTIAL_FILE = re.compile(
    r"\.env(\.(?!example|sample|template).*)?|\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|kaggle\.json|.*\.(p12|pfx|jks|keystore)"
    r"|\.?(secrets|credentials|client_secret[^/]*)(\.(ya?ml|toml|json|ini|cfg|conf|env|txt|csv))?",
    re.I | re.S,
)
_CREDENTIAL_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".kaggle", ".secrets"}
_SIDE_FILE = re.compile(r"(\w.*?)-(?:locks|(?:index-)?(?:wal|shm|journal)|index)")
_OUTPUT_FILE = re.compile(
    r"best(_program)?\.\w+|best_program_info\.json|report\.html|nohup\.out|slurm-[\d_]+\.out|programs\.sqlite.*"
    r"|\.DS_Store|Thumbs\.db|\..*\.sw[op]|\.#.*|\.nfs\w+|\.coverage|\.git",
    re.S,
)
_OUTPUT_FOLDER = re.compile(
    r"\.(git|hg|svn|idea|vscode|ipynb_checkpoints|tox|nox)|__pycache__|__MACOSX|wandb|mlruns"
    r"|.*(openevolve|skydiscover)_output.*|evolog-(task-\w{8}|[0-9a-f]{12})",
    re.S,
)
# A folder with one of these inside is a virtual environment, a cache or another tool's output.
_OUTPUT_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "programs.sqlite", "best/best_program_info.json")

_SECRET_NAME = r"(?:api[_-]?key|access[_-]?key|private[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|token)"
_LIKE_A_KEY = re.compile(r"key|token|secret|passw", re.I)
_SECRET_VALUE = re.compile(
    rf"""(?:{_SECRET_NAME}["']?[ \t]*+[:=][ \t]*+(?P<quote>["']?)|://[^\s:/@]{{1,80}}:(?=[^\s/@]{{8,200}}@))"""
    r"""(?!your|dummy|example|placeholder)(?P<value>[\w+/=~!%^&*.-]{8,200}+)(?<!\.\.\.)(?![(\[])""",
    re.I,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\n)+[\w+/=-]{9}")


def exclusion(entry: os.DirEntry[str], siblings: Collection[str]) -> str | None:
    """Why a file or folder is left out, if it is."""
    name, path = entry.name, Path(entry.path)
    if f"{name}-locks" in siblings or ((side := _SIDE_FILE.fullmatch(name)) and _is_log(path.with_name(side[1]))):
        return LOG
    if entry.is_dir():
        if name in _CREDENTIAL_FOLDERS:
            return CREDENTIALS
        is_output = _OUTPUT_FOLDER.fullmatch(name) or any(os.path.exists(path / sign) for sign in _OUTPUT_SIGNS)  # noqa: PTH110
        return OUTPUT if is_output else None
    if is_named_like_credentials(name):
        return CREDENTIALS
    if entry.is_symlink():
        return None
    status = entry.stat()
    if _is_output_file(path) or (status.st_dev, status.st_ino) in _own_streams():
        return OUTPUT
    if status.st_size >= 4096 and status.st_size % 512 == 0 and _is_log(path):
        return LOG
    is_named = _LIKE_A_KEY.search(name)
    if status.st_size <= MAX_CONFIG_BYTES and (is_named or _CONFIG.fullmatch(name)):
        text = path.read_text(encoding="utf-8", errors="replace")
        if (is_named and _is_one_key(text)) or (_CONFIG.fullmatch(name) and holds_key(text, is_config=True)):
            return CREDENTIALS
    return None


def is_named_like_credentials(name: str) -> bool:
    return bool(_CREDENTIAL_FILE.fullmatch(name))


def holds_key(text: str, is_config: bool = False) -> bool:
    """True for a key of a known shape, or for a random-looking value under a name such as `token`."""
    return (
        any(map(_looks_random, _secret_values(text, is_config)))
        or bool(_PRIVATE_KEY.search(text))
        or redact(text) != text
    )


def may_hold_secret(name: str, content: bytes) -> bool:
    """A doubt is enough to keep a file out of the log: the task can still read it."""
    text, is_config = content.decode(errors="replace"), bool(_CONFIG.fullmatch(Path(name).name))
    return bool(_secret_values(text, is_config)) or _is_one_key(text) or holds_key(text)


def _secret_values(text: str, is_config: bool) -> list[str]:
    """Outside a config, a value without quotes is code."""
    lower = text.lower()
    if not any(word in lower for word in ("key", "token", "secret", "passw", "://")):  # Far quicker than the pattern.
        return []
    return [found["value"] for found in _SECRET_VALUE.finditer(text) if is_config or found["quote"] != ""]


def _is_one_key(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[\w+/=.:-]{1,2000}\s*", text)) and _looks_random(text)


def _looks_random(value: str) -> bool:
    return len(value) >= 16 and len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", value)) >= 3


def _is_output_file(path: Path) -> bool:
    """A `best.npy` or `best.pt` is data, and not an exported program."""
    is_data = path.stem == "best" and path.suffix.lower() not in LANGUAGES
    return bool(_OUTPUT_FILE.fullmatch(path.name)) and not is_data


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    is_marked = header.startswith(b"SQLite format 3") and int.from_bytes(header[68:]) == APPLICATION_ID
    return is_marked or path.with_name(f"{path.name}-locks").is_dir()


@cache
def _own_streams() -> set[tuple[int, int]]:
    """Where this process's output goes, as with `evolog run . > run.log`."""
    streams = (Path(f"/dev/fd/{number}") for number in (1, 2))
    return {(status.st_dev, status.st_ino) for status in (path.stat() for path in streams if path.exists())}
