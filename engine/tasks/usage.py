"""Which files a checker uses, judged by the names in its text. Only those go into the fingerprint."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from pathlib import PurePosixPath

from ..programs.languages import LANGUAGES

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]{1,200})[ \t]+)?import[ \t]+(\([^()]*\)|[\w., \t]+)", re.M)
_QUOTED = re.compile(r"""(?=["']([^"'\n]{1,200})["'])""")
_BARE = re.compile(r"[^\s\"',:=\[\]()]{1,200}")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[ds]")
_LISTS_A_FOLDER = re.compile(r"\b(?:listdir|iterdir|scandir|os\.walk)\(|glob\(.{0,80}\*[\"']")
_MANIFESTS = {".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".sh", ".txt", ""}
_MAX_MANIFEST = 1 << 16
# Past these, names are no longer followed, and every file is doubtful.
_MAX_STEPS, _MAX_WILDCARDS = 32, 1000
_PROSE = re.compile(r"(readme|licen[cs]e|changelog|notes|requirements)(\..*)?|.*\.(md|rst|ipynb|html|pdf)", re.I)


def imported_modules(code: str) -> set[str]:
    """Dotted names that Python source imports. `from a import b` gives `a` and `a.b`."""
    modules = set()
    for package, listed in _IMPORT.findall(code):
        names = [words[0] for item in listed.strip("()").split(",") if (words := item.split())]
        modules |= {package, *(f"{package}.{name}" for name in names)} if package else set(names)
    return modules


def defines(code: str, name: str) -> bool:
    """True if Python source has this function, by `def` or by an import, at its top level."""
    code = re.sub("#.*", "", code)
    imports = re.findall(r"^from[ \t]+[\w.]+[ \t]+import\b[ \t]*(\([^()]*\)|.*)", code, re.M)
    is_imported = any(re.search(rf"\b{name}\b(?!\s+as\b)", listed) for listed in imports)
    return is_imported or bool(re.search(rf"^(async +)?def +{name}\b", code, re.M))


def used_files(names: Iterable[str], roots: Iterable[str], text_of: Callable[[str], str]) -> set[str]:
    """`roots`, the files that they name, the files that those name, and so on.

    A doubtful file counts as used: at worst that makes a run score its candidates again.
    """
    used = set(roots)
    unused = set(names) - used
    fresh = set(used)
    for _ in range(_MAX_STEPS):
        if not (fresh and unused):
            return used
        mentions = _Mentions()
        for name in fresh:
            suffix = PurePosixPath(name).suffix.lower()
            if suffix in LANGUAGES or suffix in _MANIFESTS:
                mentions.scan(text_of(name), manifest=suffix in _MANIFESTS)
        if len(mentions.wildcards) > _MAX_WILDCARDS:
            break
        fresh = set(filter(mentions.matcher(), unused))
        used |= fresh
        unused -= fresh
    return used | unused


class _Mentions:
    def __init__(self) -> None:
        self.words: set[str] = set()
        self.wildcards: set[str] = set()
        self.lists_a_folder = False

    def scan(self, text: str, manifest: bool) -> None:
        if manifest:
            literals = _BARE.findall(text) if len(text) <= _MAX_MANIFEST else []
            self.words |= {part for literal in literals for part in literal.split("/")}
            return
        self.lists_a_folder |= bool(_LISTS_A_FOLDER.search(text))
        self.words |= {part for module in imported_modules(text) for part in module.split(".")}
        for literal in _QUOTED.findall(text):
            for part in _PLACEHOLDER.sub("*", literal).split("/"):
                self.words |= {part, *(word for word in part.split() if "." in word)}
                if re.fullmatch(r"[\w-]*\.\w{1,8}", part) and part[0] in "._-":
                    self.wildcards.add(f"*{part}")  # The end of a name that is put together.
                elif "*" in part and re.search(r"\w\w", part):
                    self.wildcards.add(part)

    def matcher(self) -> Callable[[str], bool]:
        wildcard = re.compile("|".join(map(translate, self.wildcards)) or "(?!)")

        def mentioned(name: str) -> bool:
            *folders, file = name.split("/")
            if file in self.words or (file.endswith(".py") and file[:-3] in self.words):
                return True
            if _PROSE.fullmatch(file):
                return False
            in_named_folder = any(folder in self.words or wildcard.match(folder) for folder in folders)
            return self.lists_a_folder or in_named_folder or bool(wildcard.match(file))

        return mentioned
