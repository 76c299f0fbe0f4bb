"""A user's own search method, from a file or an entry point."""

import sys
from importlib import util
from pathlib import Path
from types import ModuleType

from ..eventlog.texts import text_id
from .errors import InputError, unknown
from .policy import Policy
from .registry import BUILT_IN, SEARCH_METHODS
from .search.method import SearchMethod

ENTRY_POINTS = "evolog.search"


def locate(search: str) -> str:
    """The name to record: a file by its full path, so that the run resumes from any folder."""
    if search.lower().replace("_", "-") in SEARCH_METHODS:
        return search.lower().replace("_", "-")
    return str(Path(search).expanduser().resolve()) if search.endswith(".py") else search


def load_plugins(search: str) -> dict[str, type[Policy]]:
    """This runs the plug-in's code on the host, so the name must be the user's own."""
    if search in SEARCH_METHODS:
        return {}
    if search.endswith(".py"):
        method = _only_method(_import_file(Path(search)))
    else:
        from importlib import metadata

        installed = metadata.entry_points(group=ENTRY_POINTS)
        if search not in installed.names:
            raise unknown("search method", search, [*SEARCH_METHODS, *installed.names])
        method = installed[search].load()
    if not (isinstance(method, type) and issubclass(method, SearchMethod)):
        raise InputError(f"The search method '{search}' must be a subclass of evolog.SearchMethod.")
    if method.name in ("", *BUILT_IN):
        method.name = method.__name__
    return {search: method}


def _import_file(path: Path) -> ModuleType:
    spec = util.spec_from_file_location(f"evolog_plugin_{text_id(bytes(path))}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"Cannot load the search method in {path}: {error!r}") from error
    return module


def _only_method(module: ModuleType) -> type[SearchMethod]:
    methods = [
        each
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, SearchMethod) and each.__module__ == module.__name__
    ]
    if len(methods) != 1:
        raise InputError(f"{module.__file__} must define one subclass of evolog.SearchMethod, not {len(methods)}.")
    return methods[0]
