"""Keep keys out of text that is recorded or shown."""

import os
import re
from functools import cache

REDACTED = "[redacted]"

_KEY_VARIABLE = re.compile(
    r"(?:^|_)(?:(?:API)?KEYS?|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|PAT)(?:_?\d+)?$|API_?KEY_(?!FILE|PATH|ENV)",
    re.I,
)
_ANY_KEY = re.compile(
    r"(?<!API)(?<!API_)(?<!SECRET_)(?<!ACCESS_)(?<!PRIVATE_)(?<!MASTER_)(?<!AUTH_)KEYS?(_?\d+)?$"
    r"|(?:^|_)(?:[BE]OS|PAD|UNK|SEP|CLS|MASK|START|STOP|END)_TOKEN$",
    re.I,
)
"""Names such as PARTITION_KEY and EOS_TOKEN, which hold a secret only if it looks like one."""
_RANDOM = re.compile(r"[A-Za-z0-9+/]{20}|(?:\d+[A-Za-z]+){3}|(?:[A-Za-z]+\d+){3}|^sk-")
_KEY_SHAPE = re.compile(
    r"""(?<![\w+-])(?:
        (?:sk|xai|nvapi|pplx|csk|glpat|xox[abp])-[\w-]{20,}
        | (?:gsk|hf|r8|gh[opsu])_[A-Za-z0-9]{30,}(?!\w)
        | github_pat_\w{50,}
        | AIza[\w-]{35}(?![\w+/-])
    )""",
    re.VERBOSE | re.ASCII,
)
_KEY_TAIL = re.compile(r"[-_][\w-]{20}|Iza", re.ASCII)
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{16}")
_PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\w\s+/=\\]{60,}+(?=-----END )")


def redact(text: str, key: str | None = None) -> str:
    """Replace `key`, the values of key-like environment variables, and strings shaped like known keys."""
    named = {name: os.environ[name].strip().strip("\"'") for name in os.environ if _names_key(name)}
    values = {value for name, value in named.items() if not _ANY_KEY.search(name) or _RANDOM.search(value)}
    for value in sorted(filter(_could_be_key, values | {key or ""}), key=lambda value: (-len(value), value)):
        text = text.replace(value, REDACTED)
    if _KEY_TAIL.search(text):  # which every key has, and is far quicker to look for
        text = _KEY_SHAPE.sub(lambda found: REDACTED if _RANDOM_RUN.search(found[0]) else found[0], text)
    return _PRIVATE_KEY.sub(rf"\1{REDACTED}", text)


@cache
def _names_key(variable: str) -> bool:
    return bool(_KEY_VARIABLE.search(variable))


def _could_be_key(value: str) -> bool:
    """False for paths, numbers and placeholders such as "EMPTY", which ordinary text also contains."""
    if value.startswith(("/", "~", "./")) or not any(map(str.isalpha, value)):
        return False
    return len(value) >= (8 if any(map(str.isdigit, value)) else 12)
