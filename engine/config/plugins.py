"""A user's own search method, from a file or an entry point."""

import os
import re
import sys
from pathlib import Path
from types import ModuleType

from ...eventlog.texts import text_id
from ...paths import expanded
from ..errors import InputError, unknown
from ..policies.policy import Options, Policy
from ..policies.registry import BUILT_IN, SEARCH_METHODS
from ..policies.search.method import SearchMethod
from ..policies.search.plugin_errors import source_files, with_error_reports, with_location
from .keys import slug

ENTRY_POINTS = "evolog.search"
_NAME = re.compile(r"[\w-]+")
_TAKEN = ("model", "task", "initial", "gene-trial", "told", *BUILT_IN)


def locate(search: str) -> str:
    """The name to record: a file by its full path, so that the run resumes from any folder."""
    if (name := slug(search.strip())) in SEARCH_METHODS:
        return name
    return os.path.realpath(expanded(search)) if _is_file(search) else search


def load_plugins(search: str) -> dict[str, type[Policy]]:
    """This runs the plug-in's code on the host, so the name must be the user's own."""
    if search in SEARCH_METHODS:
        return {}
    method = _only_method(_import_file(Path(search))) if _is_file(search) else _installed(search)
    if fault := _fault(method):
        raise InputError(f"The search method '{search}' {fault}. See docs/search.md.")
    names = (name for name in (method.name, search) if _NAME.fullmatch(name) and name not in _TAKEN)
    return {search: with_error_reports(method, next(names, method.__name__))}


def _is_file(search: str) -> bool:
    return search.lower().endswith(".py")


def _installed(name: str) -> type[SearchMethod]:
    from importlib import metadata

    installed = metadata.entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise unknown("search method", name, [*SEARCH_METHODS, *installed.names])
    try:
        method = installed[name].load()
    except Exception as error:
        raise InputError(f"Cannot load the search method '{name}' from {installed[name].value}: {error!r}") from error
    if not (isinstance(method, type) and issubclass(method, SearchMethod)) or method.__module__.startswith("evolog."):
        raise InputError(f"The search method '{name}' must be a subclass of evolog.SearchMethod, of your own.")
    return method


def _import_file(path: Path) -> ModuleType:
    """From its source, since cached bytecode would miss an edit made within the same second."""
    module = ModuleType(f"evolog_plugin_{text_id(bytes(path))}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the search method in {path}: {error.strerror}.") from error
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"Cannot load the search method in {with_location(error, [str(path)])}") from error
    return module


def _only_method(module: ModuleType) -> type[SearchMethod]:
    """Base classes of its own do not count."""
    defined = {
        each
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, SearchMethod) and each.__module__ == module.__name__
    }
    methods = defined - {base for each in defined for base in each.__mro__[1:]}
    if len(methods) != 1:
        raise InputError(f"{module.__file__} must define one subclass of evolog.SearchMethod, not {len(methods)}.")
    return methods.pop()


def _fault(method: type[SearchMethod]) -> str | None:
    if method.choose is SearchMethod.choose:
        return "must define choose(self, run, rng)"
    if not isinstance(method.name, str) or (method.name and not _NAME.fullmatch(method.name)):
        return 'must be named like name = "my-method", with no annotation, and no dot, slash or blank'
    try:
        options = method().options
    except Exception as error:
        raise InputError(f"Cannot create the search method in {with_location(error, source_files(method))}") from error
    # With no annotation they are an attribute of the class, which would hide those that the user sets.
    if not isinstance(options, Options) or options is method.options:
        return "must declare a subclass of evolog.Options like this: options: MyOptions = MyOptions()"
    return None
