"""What Python source imports and defines, found without running it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]{1,200})[ \t]+)?import[ \t]+(\([^()]*\)|[\w., \t]+)", re.M)
_STRING = re.compile(r'#.*|"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*+"' + r"|'(?:[^'\\\n]|\\.)*+'")


def imported_modules(code: str) -> set[str]:
    """Dotted names that Python source imports. `from a import b` gives `a` and `a.b`."""
    modules = set()
    for package, listed in _IMPORT.findall(code):
        names = [words[0] for item in listed.strip("()").split(",") if (words := item.split())]
        modules |= {package, *(f"{package}.{name}" for name in names)} if package else set(names)
    return modules


def defines(code: str, name: str) -> bool:
    """True if Python source has this function, by `def`, assignment or import, at its top level."""
    code = re.sub("#.*", "", code)
    imports = re.findall(r"^from[ \t]+[\w.]+[ \t]+import\b[ \t]*(\([^()]*\)|.*)", code, re.M)
    is_imported = any(re.search(rf"\b{name}\b(?!\s+as\b)", listed) for listed in imports)
    return is_imported or bool(re.search(rf"^((async +)?def +{name}\b|{name} *=)", code, re.M))


def strings_in(*sources: str) -> list[str]:
    """The short string literals of Python source, with their quotes."""
    return [
        found
        for source in sources
        for found in _STRING.findall(source)
        if len(found) < 300 and not found.startswith(("#", '"""'))
    ]


def with_local_imports(roots: Iterable[str], names: Iterable[str], text_of: Callable[[str], str]) -> list[str]:
    """The Python files among `roots`, and those of `names` that they import, at any remove."""
    modules = defaultdict(list)
    for path in map(PurePosixPath, names):
        if path.suffix == ".py":
            modules[path.parent.name if path.stem == "__init__" else path.stem].append(str(path))
    found = sorted({name for name in roots if name.endswith(".py")})
    for name in found:
        for part in sorted({part for module in imported_modules(text_of(name)) for part in module.split(".")}):
            found += modules.pop(part, [])
    return sorted(set(found))
