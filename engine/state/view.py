"""The state as policies get it: it reads like the real one, follows it, and refuses every change.

What the fold goes on changing is wrapped. A frozen struct is copied instead, with dicts and lists that refuse changes,
so that a policy can keep it in its memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from operator import attrgetter
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

import msgspec
from msgspec.structs import force_setattr, replace

_T = TypeVar("_T")
_PLAIN = frozenset({int, float, str, bool, type(None)})


class ReadOnlyError(TypeError):
    def __init__(self) -> None:
        super().__init__("a policy may not change the run. Keep what it learns in the policy's own fields")


def read_only(value: _T) -> _T:
    kind = type(value)
    view: _T = value if kind in _PLAIN else (_WRAPPERS.get(kind) or _new_wrapper(kind))(value)
    return view


def amended(view: _T, **fields: object) -> _T:
    """The same view with other values for some fields, for a policy that works through others."""
    return read_only(replace(cast(Any, view)._struct, **fields))  # type: ignore[no-any-return]


def _refuse(*_: object, **__: object) -> NoReturn:
    raise ReadOnlyError


class _DictGuard:
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class _ListGuard:
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse


class _FrozenDict(_DictGuard, dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


_EMPTY = _FrozenDict()


class _FrozenList(_ListGuard, list[Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _ListView(_ListGuard, Sequence[Any]):
    __slots__ = ("_items",)

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __getitem__(self, index: Any) -> Any:
        found = self._items[index]
        return list(map(read_only, found)) if type(index) is slice else read_only(found)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return map(read_only, self._items)

    def __reversed__(self) -> Iterator[Any]:
        return map(read_only, reversed(self._items))

    def __contains__(self, item: object) -> bool:
        return item in self._items

    def __eq__(self, other: object) -> bool:
        return other == self._items

    def __add__(self, other: Sequence[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Any]) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self._items)

    def copy(self) -> list[Any]:
        return list(self)


class _DictView(_DictGuard, Mapping[Any, Any]):
    __slots__ = ("_items",)

    def __init__(self, items: dict[Any, Any]) -> None:
        self._items: dict[Any, Any] = items

    def __getitem__(self, key: Any) -> Any:
        return read_only(self._items[key])

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._items.keys())

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(self._items)

    def copy(self) -> dict[Any, Any]:
        return dict(self)


class _StructView:
    __slots__ = ("_struct",)
    __setattr__ = __delattr__ = _refuse
    _struct: Any

    def __init__(self, struct: msgspec.Struct) -> None:
        object.__setattr__(self, "_struct", struct)

    def __bool__(self) -> bool:
        return bool(self._struct)

    def __repr__(self) -> str:
        return repr(self._struct)


_WRAPPERS: dict[type, Callable[[Any], Any]] = {
    list: _ListView,
    dict: _DictView,
    set: frozenset,
    tuple: lambda items: tuple(map(read_only, items)),
}


def _new_wrapper(kind: type) -> Callable[[Any], Any]:
    if not issubclass(kind, msgspec.Struct):
        _WRAPPERS[kind] = lambda value: value
    elif kind.__struct_config__.frozen:
        _WRAPPERS[kind] = _freezer(kind)
    else:
        members = {name: _member(name, member) for name, member in vars(kind).items() if not name.startswith("_")}
        _WRAPPERS[kind] = type(kind.__name__, (_StructView,), {**members, "__slots__": ()})
    return _WRAPPERS[kind]


def _member(name: str, member: object) -> object:
    """A field, property or method of a view. The methods of the state only read it."""
    if isinstance(member, FunctionType):
        return wraps(member)(lambda view, *given, **named: read_only(member(view._struct, *given, **named)))
    get = attrgetter(f"_struct.{name}")
    return property(lambda view: read_only(get(view)))


def _freezer(kind: type[msgspec.Struct]) -> Callable[[Any], Any]:
    names = [field.name for field in msgspec.structs.fields(kind) if _may_change(msgspec.inspect.type_info(field.type))]
    last: tuple[object, object] = None, None

    def freeze(struct: Any) -> Any:
        nonlocal last
        original, copy = last  # The settings and the task are asked for again and again.
        if struct is not original:
            copy = replace(struct)
            for name in names:
                force_setattr(copy, name, _frozen(getattr(struct, name)))
            last = struct, copy
        return copy

    return freeze if names else lambda struct: struct


def _may_change(info: msgspec.inspect.Type) -> bool:
    types = msgspec.inspect
    if isinstance(info, types.UnionType):
        return any(map(_may_change, info.types))
    if isinstance(info, types.VarTupleType):
        return _may_change(info.item_type)
    if isinstance(info, types.StructType):
        return any(_may_change(field.type) for field in info.fields)
    return isinstance(info, types.DictType | types.ListType | types.AnyType)


def _frozen(value: Any) -> Any:
    if type(value) is dict:
        if not value:
            return _EMPTY
        flat = _PLAIN.issuperset(map(type, value.values()))
        return _FrozenDict(value if flat else {key: _frozen(each) for key, each in value.items()})
    if type(value) is list:
        return _FrozenList(map(_frozen, value))
    return read_only(value)
